"""Settling: a batch's reply becomes the outcomes of its records, and a batch with no reply leaves them unknown."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil

from msgspec.structs import replace

from ledger.db import sets
from ledger.models import Attempt, Batch, Destination, Event, Outcome, Resolution, State, Tally
from ledger.models.tally import hour_of
from ledger.providers.base import Reply, Result, Verdict
from ledger.providers.checks import UNREAD
from ledger.text import ERASED, GONE, storable
from ledger.transitions import doubts, late_writes, reporting, retry, timing
from ledger.transitions.causes import foreign
from ledger.transitions.change import Change
from ledger.transitions.evidence import confirm, succeed
from ledger.transitions.rows import RecordRow
from ledger.transitions.sending import Call, give_up

OUTCOMES = dict.fromkeys(Verdict, Outcome.RETRYABLE) | {
    Verdict.SUCCEEDED: Outcome.SUCCEEDED,
    Verdict.PERMANENT: Outcome.PERMANENT,
    Verdict.UNKNOWN: Outcome.UNKNOWN,
}
ABANDONED = Result(Verdict.UNKNOWN, "Abandoned", "The worker stopped before it could record a reply.")
ABANDON_STEP = 200
PARTS = 4  # Into which a refused call is split. That takes as many calls as halving, in half the rounds.
REPLY_COLUMNS = ("replied", "duration_ms", "request_id", "http_status", "error_code", "error_message", "unread_reply")


def settle(destination: Destination, calls: Sequence[Call], now: datetime) -> None:
    """Records each call's reply, once. A call with no reply is abandoned. Must run in a transaction."""
    change = Change(now)
    rows = change.lock_again([row for call in calls for row in call.rows])
    # Only settling takes records out of `sending`, and it takes a batch's all at once.
    leased = {row.batch_id for row in rows if row.state == State.SENDING}
    _settle(change, destination, [call for call in calls if call.batch_id in leased])
    change.save()
    for call in calls:
        if (
            call.reply
            and call.batch_id not in leased
            and Batch.objects.filter(pk=call.batch_id, replied=False).exists()
        ):
            _settle_late(destination, call, now)


def abandon_overdue(now: datetime, spared: Sequence[int] = ()) -> None:
    """`spared` are the IDs of batches whose replies the caller is about to save."""
    overdue = Batch.objects.filter(lease_until__lt=now).exclude(id__among=spared)
    for batch in overdue.select_related("destination").order_by("lease_until")[:ABANDON_STEP]:
        abandon(batch, now)


@sets.guarded()  # Its timeout keeps a worker that freezes here from blocking all the others at this batch.
def abandon(batch: Batch, now: datetime) -> None:
    """Settles a batch that has no reply, which makes its records unknown."""
    ids, change = batch.record_ids or [], Change()
    change.lock(ids)
    settle(batch.destination, [Call([change.rows[pk] for pk in ids], [], batch.started_at, now, batch.pk)], now)


def results_of(call: Call) -> Sequence[Result]:
    if call.reply and not call.reply.failure:
        return call.reply.results
    return [call.reply.failure if call.reply and call.reply.failure else ABANDONED] * len(call.rows)


def _settle(change: Change, destination: Destination, calls: Sequence[Call]) -> None:
    batches, accepted, success = [], list[RecordRow](), Verdict.SUCCEEDED
    for call in calls:
        before, unknown = len(accepted), 0
        for claimed, result in zip(call.rows, results_of(call), strict=True):
            row = change.rows[claimed.id]
            if result.verdict is success:
                if row.doubt_since:
                    row.duplicated |= retry.may_duplicate(row, destination, call.started_at)
                    change.resolve(row, Resolution.RESENT)
                succeed(row, destination, change.now)
                accepted.append(row)
            else:
                _fail(change, destination, row, call, result)
                unknown += result.verdict is Verdict.UNKNOWN
        succeeded = len(accepted) - before
        failed = len(call.rows) - succeeded - unknown
        batches.append((call.batch_id, succeeded, failed, unknown, unknown, *_about(call)))

    totals = _add_attempts(calls)
    columns = sets.transpose(("id", "succeeded", "failed", "unknown", "unresolved", *REPLY_COLUMNS), batches)
    sets.update(
        Batch, {"id": columns.pop("id")}, {**columns, "settled_at": change.now, "lease_until": None, "record_ids": None}
    )
    for outcome, count in totals.items():
        change.deltas[Tally.OUTCOME, hour_of(change.now), destination.pk, outcome] += count
    timing.count(change, destination.pk, calls, accepted)
    reporting.settled(destination, calls, totals)


def _add_attempts(calls: Sequence[Call]) -> Counter[str]:
    """Returns how many had each outcome."""
    rows, results = [row for call in calls for row in call.rows], [each for call in calls for each in results_of(call)]
    outcomes, success = [OUTCOMES[result.verdict] for result in results], Verdict.SUCCEEDED
    columns = {
        "batch_id": [row.batch_id for row in rows],
        "entry_id": [place for call in calls for place in range(len(call.rows))],
        "record_id": [row.id for row in rows],
        "number": [row.attempts for row in rows],
        "revision": [row.revision for row in rows],
        "outcome": outcomes,
        "code": ["" if r.verdict is success else storable(r.code, 100) for r in results],
        "message": ["" if r.verdict is success else storable(r.message) for r in results],
        "message_id": [storable(r.message_id, 200) if r.message_id and r.verdict is success else "" for r in results],
    }
    sets.insert(Attempt, len(rows), columns)
    return Counter(outcomes)


def _about(call: Call) -> tuple[object, ...]:
    """The values of REPLY_COLUMNS."""
    reply = call.reply or Reply(failure=ABANDONED)
    error = (storable(reply.failure.code, 100), storable(reply.failure.message)) if reply.failure else ("", "")
    unread = storable(reply.unread, UNREAD) if reply.unread else None
    return bool(call.reply), call.duration_ms, storable(reply.request_id, 200) or None, reply.status, *error, unread


def _fail(change: Change, destination: Destination, row: RecordRow, call: Call, result: Result) -> None:
    verdict = result.verdict
    if verdict is Verdict.UNKNOWN:
        late_writes.expect(row, destination, call, change.now)
    if row.arrived:
        row.state = State.UNKNOWN
        confirm(change, row, Resolution.RECEIPT if row.consumer else Resolution.EARLIER)
        change.log(row, Event.KNOWN_ARRIVED)
        return
    if verdict is Verdict.UNKNOWN or not row.doubt_since:  # A record in doubt keeps the error that put it there.
        row.blame(foreign(result.code), result.message, result.field)
    if verdict in (Verdict.REFUSED, Verdict.FAULT):
        row.batch_limit = ceil(len(call.rows) / PARTS)
    if verdict is Verdict.UNKNOWN and row.attempts > 1:
        row.batch_limit = 1  # Any record of the call may be the reason, and bisection would cost the rest more tries.
    if verdict in (Verdict.REFUSED, Verdict.PERMANENT) and call.reply and call.reply.failure:
        row.refused_at = row.refused_at or change.now
    due_at = _next_try(destination, row, call, result, change.now)
    if verdict is Verdict.UNKNOWN:
        row.duplicated |= retry.may_duplicate(row, destination, call.started_at)
        row.doubt_since, row.risk_accepted = row.doubt_since or call.started_at, False
    if row.doubt_since:
        allowed = due_at and retry.resend_allowed_for(row, destination, max(due_at, change.now)) > 0
        row.state, row.due_at = State.UNKNOWN, due_at if allowed else None
        row.risk_accepted &= bool(allowed)
    elif due_at:
        row.state, row.due_at = State.RETRYING, due_at
    else:
        give_up(change, row, State.INVALID if verdict is Verdict.PERMANENT else State.EXHAUSTED)


def _next_try(destination: Destination, row: RecordRow, call: Call, result: Result, now: datetime) -> datetime | None:
    """When the record is next due, or None if no attempt is left or none would help.

    The attempt is charged against `max_attempts` only where the record may be to blame.
    """
    policy, reply, verdict = destination.policy, call.reply or Reply(), result.verdict
    if verdict is Verdict.PERMANENT:
        return None
    if (verdict in (Verdict.REFUSED, Verdict.FAULT, Verdict.UNSENT) and not call.awaits_proof) or destination.held_at:
        row.urgent = True
        return now  # No backoff: the hold or the sender's pace supplies the delay.
    if charged := not (call.excused or call.awaits_proof or (reply.failure and verdict is Verdict.THROTTLED)):
        row.charged += 1
        if row.charged >= policy.max_attempts:
            return None
    if verdict is Verdict.UNKNOWN and not row.doubt_since:
        row.urgent = True  # Behind a backlog, the resend could miss the deduplication window.
        return now
    failures = row.charged if charged else min(row.attempts, retry.MOST_UNCHARGED)
    asked = min(max(reply.retry_after, result.retry_after), retry.LONGEST_RETRY_AFTER)
    # The parts of a split call must each return as one: their records share a call with no others.
    wait = max(retry.backoff(policy.backoff, failures, jitter=(row.batch_limit or 1) == 1), asked)
    return now + timedelta(seconds=wait)


def _settle_late(destination: Destination, call: Call, now: datetime) -> None:
    """Records the reply to an abandoned batch. Its attempts stay `unknown`, and get a resolution where it has one."""
    change = Change(now)
    if any(row.pruned for row in change.lock([row.id for row in call.rows])):
        _unquote(call)
    Batch.objects.filter(pk=call.batch_id).update(**dict(zip(REPLY_COLUMNS, _about(call), strict=True)))
    for claimed, result in zip(call.rows, results_of(call), strict=True):
        row = change.rows[claimed.id]
        tries = Attempt.objects.filter(record_id=row.id, revision=claimed.revision)
        attempt, resolved = (
            tries.filter(number=claimed.attempts),
            {"resolved_at": now, "resolved_by": change.actor.name},
        )
        if result.verdict is Verdict.SUCCEEDED:
            message_id = storable(result.message_id, 200)
            doubts.amend(attempt, resolution=Resolution.LATE_SUCCESS, message_id=message_id, **resolved)
            if row.revision == claimed.revision:
                resent = tries.filter(number__gt=claimed.attempts, outcome__in=(Outcome.SUCCEEDED, Outcome.UNKNOWN))
                again = claimed.doubt_since or row.state == State.SENDING or resent.exists()
                since = claimed.doubt_since or call.started_at
                if again and (now - since).total_seconds() >= destination.provider.contract.resend_window:
                    row.duplicated = True
                confirm(change, row, Resolution.RESENT if claimed.doubt_since else Resolution.EARLIER)
            change.log(row, Event.LATE_REPLY, f"Attempt {claimed.attempts} was accepted.")
            continue
        if result.verdict is not Verdict.UNKNOWN:
            undecided = attempt.filter(resolution__in=("", Resolution.DISCARDED))
            doubts.amend(undecided, resolution=Resolution.LATE_FAILURE, **resolved)
            doubtful = tries.filter(outcome=Outcome.UNKNOWN, resolution__in=("", Resolution.DISCARDED))
            if row.doubt_since and row.revision == claimed.revision and not doubtful.exists():
                _lift_doubt(change, row, result)
        change.log(row, Event.LATE_REPLY, f"Attempt {claimed.attempts}: {result.message} ({result.code})")
    change.save()


def _unquote(call: Call) -> None:
    """Drops the reply's messages, which may quote a record that was erased while the call was in flight."""
    if reply := call.reply:
        results = [unquoted(result) for result in reply.results]
        call.reply = replace(reply, results=results, failure=reply.failure and unquoted(reply.failure), unread="")


def unquoted(result: Result) -> Result:
    """The result without the provider's code and message."""
    return replace(result, code=result.code and ERASED, message=GONE, field="")


def _lift_doubt(change: Change, row: RecordRow, result: Result) -> None:
    row.doubt_since, row.risk_accepted = None, False
    row.blame(foreign(result.code), result.message, result.field)
    permanent = result.verdict is Verdict.PERMANENT
    if row.state == State.UNKNOWN and permanent:
        give_up(change, row, State.INVALID)
    elif row.state == State.UNKNOWN:
        row.state, row.due_at = State.RETRYING, change.now
    elif row.restore_to == State.UNKNOWN:
        row.restore_to = State.INVALID if permanent else State.RETRYING
