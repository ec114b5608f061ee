from types import SimpleNamespace

from django.utils import timezone

from ledger.delivery.pace import Pace
from ledger.providers.base import Contract, Reply, Result, Verdict
from ledger.transitions.sending import Call

FIXED, GROWING = Contract("", 100, 1, 1, "ID"), Contract("", 4000, 1, 1, "ID", first_entries=500)


def call(verdict, duration_ms=20, size=1, batch_limit=None):
    reply = Reply(failure=Result(verdict)) if verdict is Verdict.REFUSED else Reply([Result(verdict)] * size)
    rows = [SimpleNamespace(batch_limit=batch_limit)] * size
    return Call(rows, [], None, None, 1, reply, duration_ms, excused=verdict is Verdict.THROTTLED)


def test_one_call_goes_first_and_its_answer_opens_the_window(destination):
    added, pace = destination(concurrency=8), Pace()
    assert pace.limit(added) == 1
    pace.learn(call(Verdict.SUCCEEDED))
    assert pace.limit(added) == 16


def test_throttling_slows_the_sender_and_it_recovers(destination):
    added, pace = destination(concurrency=8), Pace()
    pace.limit(added)
    limits = []
    for _ in range(12):
        pace.learn(call(Verdict.THROTTLED))
        limits.append(pace.limit(added))
    assert limits == sorted(limits, reverse=True)
    assert 1 == limits[-1] < limits[2] < 8
    for _ in range(100):
        pace.learn(call(Verdict.SUCCEEDED))
    assert pace.limit(added) == 16


def test_nothing_is_claimed_ahead_of_slow_calls(destination):
    added, pace = destination(concurrency=8), Pace()
    pace.learn(call(Verdict.SUCCEEDED, duration_ms=3000))
    assert pace.limit(added) == 8


def sizes(pace, calls, bad_every):
    """The size of each call, of 100 at most, when one record in `bad_every` has its whole call refused."""
    sent, found = 0, []
    for _ in range(calls):
        size = min(pace.call_size(FIXED), 100)
        refused = (sent + size) // bad_every > sent // bad_every
        pace.learn(call(Verdict.REFUSED if refused else Verdict.SUCCEEDED, size=size))
        sent += size
        found.append(size)
    return found


def test_calls_are_small_only_while_many_are_refused():
    pace = Pace()
    assert set(sizes(pace, 100, bad_every=2000)) == {100}
    assert set(sizes(pace, 200, bad_every=100)[100:]) == {16}
    assert set(sizes(pace, 100, bad_every=10**9)[60:]) == {100}


def test_one_bad_record_and_its_bisection_leave_other_calls_full():
    pace = Pace()
    for size, batch_limit in ((100, None), (25, 25), (7, 7), (2, 2), (1, 1)):
        pace.learn(call(Verdict.REFUSED, size=size, batch_limit=batch_limit))
    assert pace.call_size(FIXED) >= 100


def test_calls_grow_only_as_far_as_the_destination_is_quick():
    pace = Pace()
    assert pace.call_size(GROWING) == 500
    for verdict, size, duration_ms, then in [
        (Verdict.RETRYABLE, 500, 1, 500),  # A quick refusal shows nothing.
        (Verdict.SUCCEEDED, 500, 5000, 500),
        (Verdict.SUCCEEDED, 500, 125, 4000),
        (Verdict.SUCCEEDED, 3, 100, 4000),  # Nor does a small call, which is all round trip.
        (Verdict.SUCCEEDED, 4000, 2000, 2000),
        (Verdict.UNKNOWN, 2000, 10_000, 500),
        (Verdict.SUCCEEDED, 500, 250, 2000),
    ]:
        pace.learn(call(verdict, duration_ms, size))
        assert pace.call_size(GROWING) == then
        assert pace.call_size(FIXED) >= 100
    pace.begin_turn(timezone.now())
    assert pace.call_size(GROWING) == 500
