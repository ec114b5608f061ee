"""Admission: the transition that makes new records."""

import os
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from ledger.db import sets
from ledger.models import Event, GroupPlace, GroupWakeup, Import, Record, Revision, State, Tally
from ledger.transitions.change import Change
from ledger.transitions.checks import Findings
from ledger.transitions.rows import Standing, tally_deltas


class Candidate(Struct, gc=False):
    """A checked row of an import, which becomes a record unless its event ID is taken."""

    event_id: str
    payload: str
    attributes: str
    hash: int
    findings: Findings
    position: int | None = None  # Its place in the order of intake, and the ID of the record that it makes.
    record_id: int | None = None  # Set if it was admitted.
    shared_id: str | None = None
    trace: str | None = None
    original_row: str | None = None


def new_tokens(count: int) -> list[str]:
    return os.urandom(16 * count).hex(" ", 16).split()


def line_up(candidates: Sequence[Candidate]) -> None:
    for candidate, position in zip(candidates, sets.reserve_ids(Record, len(candidates)), strict=True):
        candidate.position = position


def admit(imported: Import, candidates: Sequence[Candidate], rows_read: int, now: datetime, failed_as: str) -> None:
    """Makes a record of each lined-up candidate whose event ID is new. Those with a flaw start as `failed_as`.

    `rows_read`, which the candidates came from, is tallied in the same statement as the new records.
    """
    destination = imported.destination
    for candidate in candidates:
        candidate.record_id = candidate.position
    _insert_records(imported, candidates, now)
    new = [candidate for candidate in candidates if candidate.record_id]
    revisions: dict[str, Sequence[object]] = {
        "record_id": [c.record_id for c in new],
        "token": new_tokens(len(new)),
        "attributes": [c.attributes for c in new],
        "payload": [c.payload for c in new],
        "passed": [c.findings.passed for c in new],
    }
    if any(originals := [c.original_row for c in new]):
        revisions["original_row"] = originals
    if destination.provider.contract.ordered:
        groups = list(dict.fromkeys(c.findings.group for c in new if c.findings.group))
        sets.insert(GroupWakeup, len(groups), {"destination_id": destination.pk, "group_key": groups})
    standing: Standing = (destination.pk, imported.pk, State.PENDING, "", None)
    deltas = tally_deltas(Counter({standing: len(new)}))
    deltas[Tally.IMPORT, imported.pk, destination.pk, "read"] = rows_read
    sets.insert_together((Revision, len(new), revisions), Tally.to_insert(deltas))

    if flaws := {c.record_id: c.findings.flaw for c in new if c.record_id and c.findings.flaw}:
        change = Change(now)
        change.waits_for_causes = imported.origin != Import.ENQUEUE
        for row in change.lock(flaws):
            flaw = flaws[row.id]
            row.state, row.due_at = failed_as, None
            row.blame(flaw.code, flaw.message, flaw.field)
            change.log(
                row, Event.FAILED_CHECK if failed_as == State.INVALID else Event.CAME_IN_FAILED, row.error_message
            )
        change.save()


def _insert_records(imported: Import, candidates: Sequence[Candidate], now: datetime) -> None:
    # Rows are inserted in the order of the unique index, so that two imports of the same IDs cannot deadlock.
    listed = sorted(candidates, key=lambda c: c.event_id) if sets.on_postgres() else candidates
    ids = [c.record_id for c in listed]
    columns = {
        "id": ids,
        "destination_id": imported.destination_id,
        "imported_id": imported.pk,
        "event_id": [c.event_id for c in listed],
        "reference": [c.findings.reference for c in listed],
        "reference_from": [c.findings.reference_from for c in listed],
        "original_hash": [c.hash for c in listed],
        "size": [len(c.payload) for c in listed],
        "group_key": [c.findings.group for c in listed],
        "created_at": now,
        "updated_at": now,
    }
    if any(c.shared_id or c.trace for c in listed):
        columns |= {"shared_id": [c.shared_id for c in listed], "trace": [c.trace for c in listed]}
    if imported.destination.provider.contract.ordered:
        columns |= {
            "position": ids,
            "place": [GroupPlace.WAITING if c.findings.group else GroupPlace.OUT for c in listed],
            # One with no group waits in no line. A pending record must then be due, until its flaw is recorded.
            "due_at": [None if c.findings.group else now for c in listed],
        }
    else:
        columns["due_at"] = now
    if sets.insert(Record, len(listed), columns, "ON CONFLICT (event_id, destination_id) DO NOTHING") < len(listed):
        admitted = set(Record.objects.filter(id__among=ids).values_list("id", flat=True))
        for candidate in listed:
            if candidate.record_id not in admitted:
                candidate.record_id = None
