"""The circuit breaker: holds a broken destination, so that its records neither fail nor fall into doubt.

A held destination gets only probes, and is released when one shows that it works.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ledger.delivery import high_water
from ledger.models import Activity, Destination, Event, Record, State
from ledger.providers.base import Reply, Result, Verdict
from ledger.providers.checks import WITHDRAWN
from ledger.roles import SYSTEM
from ledger.text import storable
from ledger.transitions import verbs
from ledger.transitions.sending import Call
from ledger.transitions.settling import results_of, unquoted

UNCLEAR_CALLS = 5  # This many calls in a row with no clear answer start a hold.
SUSPICIOUS_REFUSALS = 3  # Records refused, with none accepted since, before the settings are suspected.
LONGEST_PROBE_GAP = 14  # Seconds.
FIELDS = (
    *("held_at", "hold_code", "hold_reason", "hold_batch_id", "probe_at", "probes"),
    *("unclear_calls", "refused_records", "settings_proven_at"),
)

_UNCLEAR = {Verdict.UNKNOWN, Verdict.UNSENT}


def verdicts_of(call: Call) -> set[Verdict]:
    return {result.verdict for result in results_of(call)}


def concerns(destination: Destination, calls: Sequence[Call]) -> bool:
    """Whether these replies can change the destination's health, which then needs its row locked."""
    if destination.held_at or destination.unclear_calls or destination.refused_records:
        return True
    return any(seen <= _UNCLEAR or seen & {Verdict.FAULT, Verdict.REFUSED} for seen in map(verdicts_of, calls))


def observe(destination: Destination, calls: Sequence[Call], now: datetime) -> None:
    """Updates the breaker from these replies, holding or releasing the destination.

    It also rewrites the reply to a call of one record, where that shows the record to be at fault.
    """
    before = [getattr(destination, field) for field in FIELDS]
    answered = [call for call in calls if results_of(call)[0] is not WITHDRAWN]
    refused = [call for call in answered if Verdict.REFUSED in verdicts_of(call)]
    destination.refused_records += sum(not row.refused_at for call in refused for row in call.rows)
    suspected = destination.refused_records or destination.unclear_calls or destination.held_at
    if suspected and any(Verdict.SUCCEEDED in verdicts_of(call) for call in answered):
        destination.refused_records, destination.settings_proven_at = 0, now
    for call in answered:
        if trouble := _trouble(destination, call, now):
            # A late reply may be about a record that has been erased since.
            erased = Record.objects.filter(id__among=[row.id for row in call.rows], pruned=True).exists()
            hold(destination, unquoted(trouble) if erased else trouble, now, call.batch_id)
        elif (
            destination.probe_at
            and destination.held_at
            and call.started_at > destination.held_at
            and not destination.unclear_calls
        ):
            release(destination, now)
    if before != [getattr(destination, field) for field in FIELDS]:
        destination.save(update_fields=FIELDS)


def hold(destination: Destination, why: Result, now: datetime, batch_id: int | None = None) -> None:
    if destination.awaits_restore:
        return
    destination.hold_code, destination.hold_reason = storable(why.code, 100), storable(why.message)
    destination.hold_batch_id = batch_id
    if not destination.held_at:
        destination.held_at, destination.probes = now, 0
        schedule_probe(destination, now)
        summary = f"Held {destination} ({destination.hold_code})"
        Activity.log(
            SYSTEM, Event.HELD, summary, destination.hold_reason, destination=destination, batch_id=batch_id, at=now
        )


def hold_for_restore(destination: Destination, now: datetime) -> None:
    """Holds the destination with no probe, so that no worker lifts the hold, even one with no high-water mark."""
    hold(destination, high_water.BEHIND, now)
    destination.probe_at = None
    destination.save(update_fields=FIELDS)


def schedule_probe(destination: Destination, now: datetime) -> None:
    destination.probe_at = now + timedelta(seconds=min(2 ** min(destination.probes, 10), LONGEST_PROBE_GAP))
    destination.probes += 1


def release(destination: Destination, now: datetime) -> None:
    if destination.held_at:
        Activity.log(SYSTEM, Event.RELEASED, f"Lifted the hold on {destination}", destination=destination, at=now)
    destination.held_at = destination.probe_at = destination.hold_batch_id = None
    destination.hold_code = destination.hold_reason = ""


def _trouble(destination: Destination, call: Call, now: datetime) -> Result | None:
    """Counts one call's reply, and returns the reason to hold the destination if it gives one."""
    results, seen = results_of(call), verdicts_of(call)
    if seen & {Verdict.UNKNOWN, Verdict.FAULT} and _is_poison(destination, call):
        if Verdict.FAULT in seen and call.reply:  # Retryable, as one worker's credentials may be the reason.
            call.reply.failure = Result(Verdict.RETRYABLE, results[0].code, results[0].message)
        return None
    if seen <= _UNCLEAR:
        destination.unclear_calls += 1
        return results[0] if destination.unclear_calls >= UNCLEAR_CALLS else None
    destination.unclear_calls = 0
    if Verdict.FAULT in seen:
        return next(result for result in results if result.verdict is Verdict.FAULT)
    if Verdict.REFUSED in seen and len(results) == 1 and call.reply:
        return _judge_refusal(destination, call.reply, results[0], call.rows[0].refused_at or now, now)
    return None


def _is_poison(destination: Destination, call: Call) -> bool:
    """Whether the call is a poison record: one that fails by itself, though others have got through since."""
    row, settings_proven_at = call.rows[0], destination.settings_proven_at
    set_apart = len(call.rows) == row.batch_limit == 1 and not destination.held_at
    return bool(set_apart and settings_proven_at and row.first_failed_at and settings_proven_at > row.first_failed_at)


def _judge_refusal(
    destination: Destination, reply: Reply, refusal: Result, refused_at: datetime, now: datetime
) -> Result | None:
    """Blames a lone record's refusal on the record, or else returns a fault if every record is being refused."""
    cleared = destination.settings_proven_at and destination.settings_proven_at >= refused_at
    if cleared or destination.refused_records < SUSPICIOUS_REFUSALS:
        reply.failure = Result(Verdict.PERMANENT, refusal.code, refusal.message)
        return None
    if not destination.held_at:
        _pardon(destination, now)
    reason = f"Every record is being refused, so check the destination's settings. It says: {refusal.message}"
    return Result(Verdict.FAULT, refusal.code, reason)


def _pardon(destination: Destination, now: datetime) -> None:
    """Requeues the records that were made invalid by refusals before the destination itself was suspected."""
    since = destination.settings_proven_at or datetime.fromtimestamp(0, now.tzinfo)
    blamed = Record.objects.filter(destination=destination, is_open=True, state=State.INVALID, refused_at__gt=since)
    reason = "Other records were refused in the same way, so the destination may be at fault."
    verbs.act(verbs.REQUEUE_INVALID, dict(blamed.values_list("id", "version")), SYSTEM, reason, now=now)
