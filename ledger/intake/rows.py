"""A row on its way in, and the rule for finding its event ID."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json

from ledger.intake.options import NoIdField
from ledger.providers.base import Attributes

if TYPE_CHECKING:
    from ledger.intake.files.columns import Columns

USUAL_ID_FIELDS = ("id", "event_id")


class Row(Struct, gc=False):
    line: int
    payload: str
    event_id: str = ""  # Empty means that the payload holds it.
    error: str = ""  # Why it cannot be a record, where its reader already knows.
    attributes: Attributes | None = None
    group: str = ""
    document: Any = None  # The parsed payload, where its reader already has it.
    cells: list[str] | None = None  # If it is a table's row.
    columns: "Columns | None" = None  # What made the payload of those cells.
    key: str = ""  # Names the rejection that it is a fix for, if it comes from a download of rejected rows.

    @property
    def attributes_text(self) -> str:
        """The attributes as they are stored and hashed."""
        return json.encode(self.attributes, order="sorted").decode() if self.attributes else ""


def id_field_of(names: Iterable[str], wanted: str) -> str:
    """Which of `names` holds the event ID: `wanted`, or else the usual one, in any case."""
    listed = list(names)
    if wanted and wanted in listed:
        return wanted
    sought = (wanted.strip().lower(),) if wanted else USUAL_ID_FIELDS
    found = [name for name in listed if name.strip().lower().replace(" ", "_") in sought or name.lower() in sought]
    if len(found) == 1:
        return found[0]
    if found:
        raise NoIdField(f"Both '{found[0]}' and '{found[1]}' could hold the event ID.")
    if "." in wanted and wanted.partition(".")[0] in listed:
        return wanted
    if wanted:
        raise NoIdField(f"There is no field '{wanted}' to take the event ID from.")
    raise NoIdField("There is no field named 'id' or 'event_id'.")
