"""The transitions of a claim: due records go into batches, which are committed before anything is sent."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct, json

from ledger.db import sets
from ledger.errors import Flaw
from ledger.models import Batch, Destination, Event, GroupPlace, State
from ledger.providers.base import Entry, Reply
from ledger.transitions import retry
from ledger.transitions.change import Change
from ledger.transitions.rows import RecordRow, read_records

START_WITHIN = 5  # Seconds in which a claimed batch must start. Its lease adds connecting, reading and settling.
FEWEST_WAKEUPS, WAKEUP_STEP = 500, 4000


class Call(Struct):
    """A batch on its way: its records as they were claimed, and in time its reply."""

    rows: list[RecordRow]
    entries: list[Entry]
    started_at: datetime
    send_by: datetime
    batch_id: int = 0
    reply: Reply | None = None
    duration_ms: int | None = None
    retried: frozenset[int] = frozenset()  # The IDs of its records that are being tried again after a failure.
    first: bool = False  # It is the first after a rest.
    probe: bool = False
    risky: bool = False  # A probe that could put one more record in doubt.
    excused: bool = False  # Its failures are the destination's, and cost no attempt.
    awaits_proof: bool = False  # Its one record may be the cause of its fault. A repeat at once would not show that.


class Candidate(Struct, array_like=True, gc=False):
    """A group's wakeup, with the IDs of the group's head and of its first waiting record."""

    wakeup: int
    head: int | None
    next: int | None
    group_key: str


def promote_heads(change: Change, destination: Destination, ahead: int = 0) -> list[RecordRow]:
    """Makes the first record in line the head of each group that has none. The destination must be locked.

    Returns the new heads that are due. No query finds them until the change is saved, so a claim writes each only once.
    It makes fewer if due records are `ahead` of them, or every later claim would leave as many over.
    """
    group = "FROM ledger_record r WHERE r.destination_id = v.destination_id AND r.group_key = v.group_key"
    # A changed row that is not yet a revision keeps its place in line. It leaves a wakeup when it stops waiting.
    kept_place = f"""COALESCE((SELECT MIN(c.position) FROM ledger_changedrow c WHERE c.status = 'waiting'
        AND c.destination_id = v.destination_id AND c.group_key = v.group_key), {2**63 - 1})"""
    candidates = sets.select(
        Candidate,
        f"""FROM (
            SELECT id AS wakeup, group_key, (SELECT id {group} AND place = 'head') AS head,
                (SELECT id {group} AND place = 'waiting' AND position < {kept_place} ORDER BY position LIMIT 1) AS next
            FROM ledger_groupwakeup v WHERE destination_id = %s ORDER BY id LIMIT %s
        ) AS found""",
        [destination.pk, max(WAKEUP_STEP - ahead, FEWEST_WAKEUPS)],
    )
    if not candidates:
        return []
    groups = {found.next: found.group_key for found in candidates if found.next and not found.head}
    # SKIP LOCKED, as waiting for a lock could deadlock: this transaction holds the records that it has just settled.
    rows = change.track(read_records(groups, "FOR NO KEY UPDATE SKIP LOCKED"))
    moved_back, due = _moved_back(rows), []
    for row in rows:
        # A record that a person has just moved can be passed over: the move left a wakeup of its own.
        if row.place == GroupPlace.WAITING and row.group_key == groups[row.id] and row.id not in moved_back:
            row.place = GroupPlace.HEAD
            if row.state in (State.PENDING, State.RETRYING):
                row.due_at = change.now
                due.append(row)
    skipped = groups.keys() - change.rows.keys()
    chosen, ids = sets.among("id", [found.wakeup for found in candidates if found.next not in skipped])
    sets.execute(f"DELETE FROM ledger_groupwakeup WHERE {chosen}", [ids])
    return due


def _moved_back(rows: Sequence[RecordRow]) -> set[int]:
    """The IDs of those that have rejoined their group behind another that is waiting."""
    if not (rejoined := [row.id for row in rows if row.position != row.id]):
        return set()
    chosen, ids = sets.among("id", rejoined)
    first = """SELECT o.position FROM ledger_record o WHERE o.destination_id = r.destination_id
        AND o.group_key = r.group_key AND o.place = 'waiting' ORDER BY o.position LIMIT 1"""
    return set(sets.ids(f"FROM ledger_record r WHERE {chosen} AND position > ({first})", [ids]))


def lock_due(
    change: Change,
    destination: Destination,
    limit: int,
    urgent: bool = False,
    newest: bool = False,
    in_doubt: bool = False,
) -> list[RecordRow]:
    """Locks up to `limit` due records: the urgent ones, or else the others. Each sort has an index in this order."""
    return change.track(
        sets.select(
            RecordRow,
            f"""FROM ledger_record WHERE destination_id = %s AND due_at <= %s AND {"urgent" if urgent else "NOT urgent"}
            {"AND doubt_since IS NOT NULL" if in_doubt else ""}
            ORDER BY {"due_at DESC, id DESC" if newest else "due_at, id"} LIMIT %s
            {sets.locking("FOR NO KEY UPDATE SKIP LOCKED")}""",
            [destination.pk, change.now, limit],
        )
    )


def stop_resending(change: Change, row: RecordRow, why: str) -> None:
    row.state, row.due_at, row.risk_accepted = State.UNKNOWN, None, False
    change.log(row, Event.LEFT_FOR_PERSON, why)


def refuse(change: Change, row: RecordRow, flaw: Flaw) -> None:
    if row.doubt_since:
        stop_resending(change, row, f"It cannot be sent again: {flaw.message}")
        return
    row.blame(flaw.code, flaw.message, flaw.field)
    give_up(change, row, State.INVALID)
    change.log(row, Event.FAILED_CHECK, row.error_message)


def give_up(change: Change, row: RecordRow, state: str) -> None:
    """Stops trying a record, and leaves it in `state`. A correction that fails goes back to whoever made it."""
    row.state, row.due_at = state, None
    if row.owner_id is not None:
        row.state, row.hand_back_to = State.CORRECTING, state
        change.log(row, Event.RETURNED_TO_OWNER)


def lease_at(destination: Destination) -> timedelta:
    return timedelta(seconds=START_WITHIN + 2 * destination.policy.timeout + 1)


def begin(change: Change, destination: Destination, calls: Sequence[Call]) -> None:
    """Writes a leased batch for each call, with the IDs of its records."""
    now = change.now
    for call, batch_id in zip(calls, sets.reserve_ids(Batch, len(calls)), strict=True):
        call.batch_id, seconds = batch_id, float(START_WITHIN)
        call.retried = frozenset([row.id for row in call.rows if row.state != State.PENDING])
        for row in call.rows:
            if row.doubt_since and not row.risk_accepted:
                _log_resend(change, destination, row)
            row.state, row.due_at, row.batch_id = State.SENDING, None, batch_id
            row.attempts += 1
            if row.doubt_since:
                seconds = min(seconds, retry.resend_allowed_for(row, destination, now))
        call.send_by = now + timedelta(seconds=seconds)
    batches = {
        "id": [call.batch_id for call in calls],
        "submitted": [len(call.rows) for call in calls],
        "record_ids": [json.encode([row.id for row in call.rows]).decode() for call in calls],
        "destination_id": destination.pk,
        "operation": destination.provider.contract.operation,
        "started_at": now,
        "lease_until": now + lease_at(destination),
    }
    sets.insert(Batch, len(calls), batches)


def _log_resend(change: Change, destination: Destination, row: RecordRow) -> None:
    """Logs what allowed an automatic resend, since settings change. `verify` objects to one with no such line."""
    if not retry.may_duplicate(row, destination, change.now):
        change.log(row, Event.AUTO_RESENT, "The destination still ignores a repeat of it.")
    elif destination.policy.on_unknown == "resend":
        change.log(row, Event.AUTO_RESENT, "The destination is set to resend unknowns.")
