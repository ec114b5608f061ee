"""Takes received messages in. A message's row commits with its record, so nothing is deleted that is not kept."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from msgspec import Struct

from ledger import payloads
from ledger.db import sets
from ledger.errors import Flaw, Problem
from ledger.intake import separate, take
from ledger.intake.rows import Row
from ledger.models import Import, Rejection, Source, SourceMessage, State
from ledger.roles import SYSTEM
from ledger.sources import dead_letters, letters
from ledger.sources.sqs_reader import QueueMessage
from ledger.transitions.change import Change
from ledger.transitions.evidence import take_receipts

CONFLICTS_A_TURN = 200


class Arrival(Struct):
    """A received message on its way into the ledger."""

    message: QueueMessage
    at: datetime  # When its receive began: its visibility runs from no earlier.
    examined: take.Examined
    letter: letters.Letter | None = None  # For one from a dead-letter queue.
    ours: dead_letters.Sent | None = None
    record_id: int | None = None
    rejection_id: int | None = None
    failed_revision: int = 0


class _Known(Struct, array_like=True, gc=False):
    id: int
    message_id: str
    receives: int
    deleted_at: datetime | None


def examine(source: Source, received: Sequence[tuple[QueueMessage, datetime]]) -> list[Arrival]:
    """Checks messages, outside any transaction. One that came twice keeps its first place and its newest handle."""
    newest: dict[str, tuple[QueueMessage, datetime]] = {}
    for message, at in received:
        other = newest.get(message.message_id)
        if not other or message.system.approximate_receive_count >= other[0].system.approximate_receive_count:
            newest[message.message_id] = message, at
    if not newest:
        return []
    examiner, arrivals = take.Examiner(source.destination), []
    for message, at in newest.values():
        letter = letters.opened(message, source.destination) if source.policy.dead_letter else None
        [examined] = examiner.examine([_row(examiner, message, letter)])
        if examined.candidate:
            examined.candidate.trace = message.system.trace or None
        arrivals.append(Arrival(message, at, examined, letter))
    if opened := [(arrival.letter, arrival.examined.taken.event_id) for arrival in arrivals if arrival.letter]:
        known = dead_letters.recognise(source, opened)
        arrivals = [arrival for arrival in arrivals if arrival.message.message_id in known]  # The rest come again.
        for arrival in arrivals:
            if ours := known[arrival.message.message_id]:
                arrival.ours, arrival.record_id, arrival.failed_revision = ours, ours.record_id, ours.revision
    return arrivals


def _row(examiner: take.Examiner, message: QueueMessage, letter: letters.Letter | None) -> Row:
    payload, attributes = (letter.payload, letter.attributes) if letter else (message.body, message.attributes)
    row = Row(0, payload, attributes=attributes, group=message.system.message_group_id)
    with suppress(Flaw):
        row.document = payloads.parse(payload)
        row.event_id = examiner.event_id(row, row.document)
    row.event_id = row.event_id or message.message_id
    return row


def commit(source: Source, arrivals: Sequence[Arrival], now: datetime) -> None:
    """Stores messages with their records. Needs a transaction, with the source locked. The caller saves the source."""
    if not (new := _renew_known(source, arrivals)):
        return
    for arrival in new:
        source.received += 1
        arrival.examined.row.line = source.received
    source.active_at = now
    unknown = [arrival for arrival in new if not arrival.ours]
    _take(source, _link_moved(source, unknown) if source.policy.dead_letter else unknown, now)
    if receipts := [dead_letters.receipt(a.ours, a.letter) for a in new if a.ours and a.letter]:
        take_receipts(receipts, Change(now))
        source.returned += len(receipts)
    columns = {
        "source_id": source.pk,
        "message_id": [a.message.message_id for a in new],
        "record_id": [a.record_id for a in new],
        "rejection_id": [a.rejection_id for a in new],
        "failed_revision": [a.failed_revision for a in new],
        "group_key": [a.message.system.message_group_id if a.rejection_id else None for a in new],
        "trace": [a.message.system.trace or None if a.rejection_id else None for a in new],
    }
    sets.insert(SourceMessage, len(new), columns | _handles(source, new))


def take_conflicts(source: Source) -> None:
    """Makes records of a dead-letter queue's open conflicts: those of release 0.1.0, or of a race for one event ID."""
    imports = Import.objects.filter(destination=source.destination, origin=Import.SOURCE, name=source.name)
    conflicts = Rejection.objects.filter(imported__in=imports, resolution="", code=Rejection.CONFLICT)
    for rejection in conflicts.order_by("id")[:CONFLICTS_A_TURN]:
        with suppress(Problem):  # A person or another worker has just dealt with it.
            separate.send(rejection, SYSTEM, failure=Flaw(letters.CODE, letters.MOVED + "."))


def _renew_known(source: Source, arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Stores the new receipt handle of each redelivered message, and returns the messages that are new."""
    if not arrivals:
        return []
    chosen, ids = sets.among("message_id", [arrival.message.message_id for arrival in arrivals])
    # `+ 0` keeps the planner to the index on the message ID, and off those that list all of a source's messages.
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


def _link_moved(source: Source, arrivals: list[Arrival]) -> list[Arrival]:
    """Links each dead letter that another source has already taken in to its record, and returns the rest.

    That source was removed, or it reads the queue whose redrive policy moved the message here.
    """
    rows = SourceMessage.objects.filter(message_id__among=[arrival.message.message_id for arrival in arrivals])
    columns = ("message_id", "record__destination", "record", "rejection", "failed_revision")
    links = {key: link for key, to, *link in rows.values_list(*columns) if to == source.destination_id}
    for arrival in arrivals:
        if link := links.get(arrival.message.message_id):
            arrival.record_id, arrival.rejection_id, arrival.failed_revision = link
    return [arrival for arrival in arrivals if arrival.message.message_id not in links]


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
    imported = take.stream(source.destination, Import.SOURCE, source.name, now)
    if source.policy.dead_letter:
        separate.set_apart_taken(source.destination_id, [arrival.examined for arrival in arrivals])
    failing = [(_fail(arrival), arrival) for arrival in arrivals]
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
    """Gives a dead letter its failure, and returns the state that a failed message starts in."""
    candidate, letter = arrival.examined.candidate, arrival.letter
    if not letter or not candidate or candidate.findings.flaw:
        return State.INVALID
    candidate.findings.flaw = letter.flaw or Flaw(letters.CODE, letter.why)
    return State.INVALID if letter.flaw else State.EXHAUSTED
