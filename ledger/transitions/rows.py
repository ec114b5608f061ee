"""Records and revisions as plain structs, which cost a small part of what model instances do."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from uuid import UUID

import msgspec
from django.contrib.auth import get_user_model

from ledger.db import sets
from ledger.models import Tally
from ledger.models.tally import AGE_LENGTHS, minute_of
from ledger.providers.base import Attributes, Message
from ledger.text import storable

if TYPE_CHECKING:
    UserKey = Any
else:  # A project that installs BatchOps brings its own user model.
    UserKey = {"UUIDField": UUID, "CharField": str, "TextField": str}.get(
        get_user_model()._meta.pk.get_internal_type(), int
    )


class RecordRow(msgspec.Struct, array_like=True, gc=False):
    """A record as transitions edit it. `models.Record` says what the columns mean."""

    id: int
    destination_id: int
    imported_id: int
    event_id: str
    created_at: datetime
    version: int
    state: str
    revision: int
    size: int
    due_at: datetime | None
    attempts: int
    batch_id: int | None
    reference: str | None
    group_key: str
    place: str
    position: int | None
    # A record that goes straight through keeps these as they are, and `sets.select` reads it faster for that.
    shared_id: str | None = None
    trace: str | None = None
    hand_back_to: str = ""
    restore_to: str = ""
    pruned: bool = False
    urgent: bool = False
    charged: int = 0
    batch_limit: int | None = None
    refused_at: datetime | None = None
    doubt_since: datetime | None = None
    risk_accepted: bool = False
    arrived: bool = False
    duplicated: bool = False
    running_until: datetime | None = None
    is_open: bool = False
    first_failed_at: datetime | None = None
    cause_id: int | None = None
    error_code: str = ""
    error_message: str = ""
    error_field: str = ""
    owner_id: UserKey | None = None
    consumer: str = ""
    receipt_due_at: datetime | None = None
    watched: bool | None = None

    @property
    def given_id(self) -> str:
        """The ID that it came with, by which its payload and its destination know it."""
        return self.shared_id or self.event_id

    def message(self, revision: "RevisionRow", receipt: str = "") -> Message:
        attributes, trace = revision.typed_attributes(), self.trace or ""
        own = self.event_id if self.shared_id else ""
        return Message(self.given_id, revision.payload, attributes, self.group_key, revision.token, receipt, trace, own)

    def blame(self, code: str, message: str, field: str = "") -> None:
        """Sets the record's error. A different error clears the cause, and `Change.save` finds the new one."""
        error = storable(code, 100), storable(message), storable(field, 200)
        if error != (self.error_code, self.error_message, self.error_field):
            self.error_code, self.error_message, self.error_field = error
            self.cause_id = None


class RevisionRow(msgspec.Struct, array_like=True, gc=False):
    record_id: int
    number: int
    token: str
    attributes: str
    payload: str
    passed: int | None

    def typed_attributes(self) -> Attributes | None:
        return msgspec.json.decode(self.attributes) if self.attributes else None


def read_records(ids: Iterable[int], lock: str = "") -> list[RecordRow]:
    chosen, values = sets.among_ids("id", ids)
    return sets.select(RecordRow, f"FROM ledger_record WHERE {chosen} ORDER BY id {sets.locking(lock)}", values)


def catch_up(before: Sequence[RecordRow], rows: Sequence[RecordRow]) -> dict[str, Any]:
    """Makes `before` equal to `rows`, and returns the columns that differed.

    Rows mostly change alike, so each column is copied whole and the later rows then compare equal at once.
    """
    columns = {}
    for old, row in zip(before, rows, strict=True):
        if old != row:
            for name in RecordRow.__struct_fields__:
                if getattr(old, name) != getattr(row, name):
                    columns[name] = list(map(attrgetter(name), rows))
                    deque(map(setattr, before, repeat(name), columns[name]), maxlen=0)
    return columns


def current_revisions(rows: Sequence[RecordRow]) -> dict[int, RevisionRow]:
    """The current revision of each record, by record ID. Pruned records have none."""
    chosen, values = sets.among_ids("record_id", [row.id for row in rows])
    if any(row.revision > 1 for row in rows):
        chosen += " AND number = (SELECT revision FROM ledger_record WHERE id = record_id)"
    found = sets.select(RevisionRow, f"FROM ledger_revision WHERE {chosen}", values, long="payload")
    return {revision.record_id: revision for revision in found}


# All that the tallies know of a record: destination, import, state, consumer status and, if open, its cause and age.
Standing = tuple[int, int, str, str, tuple[Any, Any] | None]


def standings(rows: Iterable[RecordRow]) -> Counter[Standing]:
    each: list[Standing] = [
        (r.destination_id, r.imported_id, r.state, r.consumer, (r.cause_id, r.first_failed_at) if r.is_open else None)
        for r in rows
    ]
    # Most often all stand alike, and comparing them takes a third as long as hashing them.
    return Counter({each[0]: len(each)} if each and each.count(each[0]) == len(each) else each)


def tally_deltas(changes: Counter[Standing]) -> Counter[tuple[str, int, int, str]]:
    deltas = Counter[tuple[str, int, int, str]]()
    for (destination, imported, state, consumer, failure), count in changes.items():
        deltas[Tally.STATE, 0, destination, state] += count
        deltas[Tally.IMPORT, imported, destination, state] += count
        if consumer:
            deltas[Tally.CONSUMER, 0, destination, consumer] += count
            deltas[Tally.IMPORT_CONSUMER, imported, destination, consumer] += count
        if failure:
            cause, minute = failure[0], minute_of(failure[1])
            deltas[Tally.CAUSE, cause, destination, state] += count
            for length in AGE_LENGTHS:
                deltas[Tally.AGE, length, destination, minute[:length]] += count
    return deltas
