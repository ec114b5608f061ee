"""Claiming: locks due records and packs them into calls, by count and by encoded bytes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from operator import attrgetter

from ledger.db.steps import first_step
from ledger.delivery.rate_limit import RateLimit
from ledger.errors import Flaw
from ledger.models import Destination
from ledger.providers.base import Contract, Entry
from ledger.transitions import late_writes, retry, sending
from ledger.transitions.change import Change
from ledger.transitions.checks import Checks
from ledger.transitions.evidence import receipt_token
from ledger.transitions.rows import RecordRow, current_revisions
from ledger.transitions.sending import Call

MOST_RECORDS = 4000  # In one claim, which keeps its transaction short.
MOST_BYTES = 16 * 2**20  # Claimed and not yet settled, which bounds a loop's memory.
BURST = 0.2  # Seconds' worth of `rate` that may go at once.


def claim(
    destination: Destination, room: int, now: datetime, most_bytes: int = MOST_BYTES, call_size: int = MOST_RECORDS
) -> list[Call]:
    """Claims due records for at most `room` calls, of up to `call_size` records each.

    Must run in a transaction, with the destination locked if it has order or a rate.
    """
    contract, change = destination.provider.contract, Change(now)
    if call_size < contract.max_entries:
        contract = replace(contract, max_entries=call_size)
    limit = min(room * contract.max_entries, MOST_RECORDS, _allowance(destination, now))
    if limit <= 0:
        if contract.ordered:
            sending.promote_heads(change, destination)
        return _begin(change, destination, [])

    def seats(row: RecordRow) -> int:
        """A part of a bisection has a call to itself, so each of its records takes the room of several."""
        return contract.max_entries // _largest_call(row, contract)

    urgent = first_step(sending.lock_due(change, destination, limit, urgent=True), seats, room * contract.max_entries)
    wanted = min(limit - len(urgent), room * contract.max_entries - sum(map(seats, urgent)))
    others = sending.lock_due(change, destination, wanted)
    if contract.ordered:
        others = (others + sending.promote_heads(change, destination, ahead=len(others)))[:wanted]
    # Only payloads that can go now are read.
    fitting = first_step(urgent + others, attrgetter("size"), max(1, min(most_bytes, room * contract.max_bytes)))
    calls = pack(_entries(change, destination, fitting), contract, now)[:room]
    if calls and len(others) < wanted and _should_linger(calls[-1], contract, destination.policy.linger, now):
        calls.pop()
    return _begin(change, destination, calls)


def claim_one(destination: Destination, now: datetime, in_doubt: bool = False) -> list[Call]:
    """Claims one record: a fresh one if possible, as those that just failed may be why, or only one `in_doubt`."""
    contract, calls = destination.provider.contract, []
    if contract.ordered:
        sending.promote_heads(promotion := Change(now), destination)
        promotion.save()
    for _ in range(MOST_RECORDS):  # A record may turn out to be kept back or invalid, while others are due.
        change = Change(now)
        rows = [] if in_doubt else sending.lock_due(change, destination, 1, newest=True)
        rows = rows or sending.lock_due(change, destination, 1, urgent=True, in_doubt=in_doubt)
        calls = _begin(change, destination, pack(_entries(change, destination, rows), contract, now))
        if calls or not rows:
            break
    return calls


def pack(entries: Iterable[tuple[RecordRow, Entry]], contract: Contract, now: datetime) -> list[Call]:
    calls: list[Call] = []
    size, kin, call = 0, None, Call([], [], now, now)
    for row, entry in entries:
        # Bisection: a record with a batch limit shares a call only with records from its last batch.
        refused_with = row.batch_id if row.batch_limit else None
        size += entry.size
        most = _largest_call(row, contract)
        if not calls or len(call.rows) >= most or size > contract.max_bytes or refused_with != kin:
            calls.append(call := Call([], [], now, now))
            size, kin = entry.size, refused_with
        call.rows.append(row)
        call.entries.append(entry)
    return calls


def _largest_call(row: RecordRow, contract: Contract) -> int:
    return min(row.batch_limit, contract.max_entries) if row.batch_limit else contract.max_entries


def _entries(change: Change, destination: Destination, rows: Sequence[RecordRow]) -> Iterator[tuple[RecordRow, Entry]]:
    checks, receipts, now = Checks(destination), destination.policy.receipts, change.now.timestamp()
    rows = late_writes.keep_back(change, destination, rows)
    revisions = current_revisions(rows) if rows else {}
    for row in rows:
        if row.doubt_since and retry.resend_allowed_for(row, destination, change.now) <= 0:
            sending.stop_resending(change, row, "It is too late to send it again without risking a duplicate.")
            continue
        revision = revisions[row.id]
        message = row.message(revision, receipt_token(revision) if receipts else "")
        message.as_of = row.doubt_since.timestamp() if row.doubt_since and not row.risk_accepted else now
        try:
            yield row, checks.entry(message, None, revision.passed)
        except Flaw as flaw:
            sending.refuse(change, row, flaw)


def _should_linger(call: Call, contract: Contract, linger: float, now: datetime) -> bool:
    """Whether a part-filled call should wait for more records, for up to `linger` seconds."""
    oldest = call.rows[0].due_at or now
    # In an ordered group, the next record cannot join until this one has gone.
    part_filled = len(call.rows) < contract.max_entries and not contract.ordered and not call.rows[0].urgent
    return part_filled and (now - oldest).total_seconds() < linger


def _begin(change: Change, destination: Destination, calls: list[Call]) -> list[Call]:
    sending.begin(change, destination, calls)
    change.save()
    if calls and (rate := destination.policy.rate):
        step = destination.provider.contract.rate_step
        count = sum(max(len(call.rows), step) for call in calls)
        used_until = RateLimit(rate, BURST, destination.rate_used_until, step).spend(count, change.now)
        Destination.objects.filter(pk=destination.pk).update(rate_used_until=used_until)
    return calls


def _allowance(destination: Destination, now: datetime) -> int:
    """How many records `rate` lets go now. Its bucket is on the destination's row, so all workers share it."""
    rate, step = destination.policy.rate, destination.provider.contract.rate_step
    return RateLimit(rate, BURST, destination.rate_used_until, step).allowance(now) if rate else MOST_RECORDS
