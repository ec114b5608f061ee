"""Takes received messages in. A message's row commits with its record, so nothing is deleted that is not kept."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from msgspec import Struct

from ledger import payloads
from ledger.db import sets
from ledger.errors import Flaw
from ledger.intake import take
from ledger.intake.rows import Row
from ledger.models import Rejection, Source, SourceMessage, State
from ledger.sources import dead_letters
from ledger.sources.sqs_reader import QueueMessage
from ledger.transitions.change import Change
from ledger.transitions.evidence import take_receipts


class Arrival(Struct):
    message: QueueMessage
    at: datetime  # When its receive began: its visibility runs from no earlier.
    examined: take.Examined
    ours: dead_letters.Sent | None = None
    record_id: int | None = None
    rejection_id: int | None = None


class _Known(Struct, array_like=True, gc=False):
    id: int
    message_id: str
    receives: int
    deleted_at: datetime | None


def examine(source: Source, received: Sequence[tuple[QueueMessage, datetime]]) -> list[Arrival]:
    """The part that needs no transaction. A message that came twice keeps its first place and its newest handle."""
    newest: dict[str, tuple[QueueMessage, datetime]] = {}
    for message, at in received:
        other = newest.get(message.message_id)
        if not other or message.system.approximate_receive_count >= other[0].system.approximate_receive_count:
            newest[message.message_id] = message, at
    if not newest:
        return []
    examiner = take.Examiner(source.destination)
    examined = examiner.examine(_row(examiner, message) for message, _ in newest.values())
    arrivals = [Arrival(message, at, item) for (message, at), item in zip(newest.values(), examined, strict=True)]
    if source.policy.dead_letter:
        letters = [(arrival.message, arrival.examined.taken.event_id) for arrival in arrivals]
        pruned = dead_letters.pruned(source, [event_id for _, event_id in letters])
        for arrival, ours in zip(arrivals, dead_letters.recognise(source, letters), strict=True):
            arrival.ours = ours
            if not ours and arrival.examined.taken.event_id in pruned:  # Or it would pass for a duplicate.
                arrival.examined.row.error = dead_letters.TOO_LATE
                [arrival.examined] = examiner.examine([arrival.examined.row])
    return arrivals


def _row(examiner: take.Examiner, message: QueueMessage) -> Row:
    row = Row(0, message.body, attributes=message.attributes, group=message.system.message_group_id)
    with suppress(Flaw):
        row.document = payloads.parse(message.body)
        row.event_id = examiner.event_id(row, row.document)
    row.event_id = row.event_id or message.message_id
    return row


def commit(source: Source, arrivals: Sequence[Arrival], now: datetime) -> None:
    """Needs a transaction, with the source locked. The caller saves the source."""
    if not (new := _renew_known(source, arrivals)):
        return
    for arrival in new:
        source.received += 1
        arrival.examined.row.line = source.received
    source.active_at = now
    _take(source, [arrival for arrival in new if not arrival.ours], now)
    if receipts := [dead_letters.receipt(arrival.ours, arrival.message) for arrival in new if arrival.ours]:
        take_receipts(receipts, Change(now))
        source.returned += len(receipts)
    columns = {
        "source_id": source.pk,
        "message_id": [a.message.message_id for a in new],
        "record_id": [a.ours.record_id if a.ours else a.record_id for a in new],
        "rejection_id": [a.rejection_id for a in new],
        "failed_revision": [a.ours.revision if a.ours else 0 for a in new],
    }
    sets.insert(SourceMessage, len(new), columns | _handles(source, new))


def _renew_known(source: Source, arrivals: Sequence[Arrival]) -> list[Arrival]:
    """A redelivery brings nothing but its handle. Returns the others."""
    if not arrivals:
        return []
    chosen, ids = sets.among("message_id", [arrival.message.message_id for arrival in arrivals])
    found = sets.select(_Known, f"FROM ledger_sourcemessage WHERE {chosen} AND source_id + 0 = %s", [ids, source.pk])
    known = {row.message_id: row for row in found}
    renewed = {
        row.id: arrival
        for arrival in arrivals
        if (row := known.get(arrival.message.message_id))
        and (row.deleted_at or arrival.message.system.approximate_receive_count >= row.receives)
    }
    sets.update(SourceMessage, {"id": list(renewed)}, _handles(source, list(renewed.values())) | {"deleted_at": None})
    return [arrival for arrival in arrivals if arrival.message.message_id not in known]


def _handles(source: Source, arrivals: Sequence[Arrival]) -> dict[str, Any]:
    times, visibility = [arrival.at for arrival in arrivals], timedelta(seconds=source.visibility)
    return {
        "handle": [arrival.message.receipt_handle for arrival in arrivals],
        "receives": [arrival.message.system.approximate_receive_count for arrival in arrivals],
        "received_at": times,
        "delete_at": times,
        "visible_at": [at + visibility for at in times],
        "extend_at": [at + visibility / 2 for at in times],
    }


def _take(source: Source, arrivals: list[Arrival], now: datetime) -> None:
    if not arrivals:
        return
    imported = take.stream(source.destination, "source", source.name, now)
    failing = [(_fail(arrival) if source.policy.dead_letter else State.INVALID, arrival) for arrival in arrivals]
    if not source.destination.provider.contract.ordered:
        failing.sort(key=lambda pair: pair[0])
    for failed_as, run in groupby(failing, lambda pair: pair[0]):
        take.commit(imported, [arrival.examined for _, arrival in run], now, failed_as)
    rejected = sum(arrival.examined.taken.result == take.REJECTED for arrival in arrivals)
    # Only the holder of the source's lock adds to its import, so the newest rejections are these.
    rejections = dict(Rejection.objects.filter(imported=imported).order_by("-id").values_list("line", "id")[:rejected])
    for arrival in arrivals:
        arrival.record_id = arrival.examined.taken.record_id
        arrival.rejection_id = rejections.get(arrival.examined.row.line)


def _fail(arrival: Arrival) -> str:
    """The state that a dead letter starts in: one that passes our checks may simply be requeued."""
    candidate = arrival.examined.candidate
    if not candidate or candidate.findings.flaw:
        return State.INVALID
    candidate.findings.flaw = Flaw(dead_letters.CODE, dead_letters.why(arrival.message))
    return State.EXHAUSTED
