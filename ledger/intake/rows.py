"""A row on its way in, and the rule for finding its event ID."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ledger.errors import Problem
from ledger.providers.base import Attributes

USUAL_ID_FIELDS = ("id", "event_id")


class Row(Struct):
    line: int
    payload: str
    event_id: str = ""  # Empty means that the payload holds it.
    error: str = ""  # Why it cannot be a record, where its reader already knows.
    attributes: Attributes | None = None
    group: str = ""
    document: Any = None  # The parsed payload, where its reader already has it.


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
        raise Problem(f"Both '{found[0]}' and '{found[1]}' could hold the event ID. Name one as the ID field.")
    if "." in wanted and wanted.partition(".")[0] in listed:
        return wanted
    if wanted:
        raise Problem(f"There is no field '{wanted}' to take the event ID from.")
    raise Problem("There is no field named 'id' or 'event_id'. Name the one that holds the event ID as the ID field.")
