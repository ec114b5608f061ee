import time

from ledger.delivery.pace import Pace
from ledger.providers.base import Reply, Result, Verdict
from ledger.transitions.sending import Call


def call(verdict, duration_ms=20, retry_after=0):
    return Call([None], [], None, None, 1, Reply([Result(verdict)], retry_after=retry_after), duration_ms)


def test_throttling_slows_the_sender_and_it_recovers(destination, monkeypatch):
    added, pace = destination(concurrency=8), Pace()
    limits = [pace.limit(added)]
    for _ in range(12):
        pace.learn(call(Verdict.THROTTLED))
        limits.append(pace.limit(added))
    assert limits[1:] == sorted(limits[1:], reverse=True)
    assert 0 < limits[3] < 8 and pace.rest_until > 0
    monkeypatch.setattr(time, "monotonic", lambda: pace.rest_until + 1)
    assert pace.limit(added) == 1
    for _ in range(100):
        pace.learn(call(Verdict.SUCCEEDED))
    assert pace.limit(added) == 16


def test_nothing_is_claimed_ahead_of_slow_calls(destination):
    added, pace = destination(concurrency=8), Pace()
    pace.learn(call(Verdict.SUCCEEDED, duration_ms=3000))
    assert pace.limit(added) == 8


def test_retry_after_is_obeyed(destination):
    added, pace = destination(), Pace()
    pace.learn(call(Verdict.THROTTLED, retry_after=600))
    assert pace.limit(added) == 0
