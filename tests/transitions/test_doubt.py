"""Unknowns: how a record comes to be in doubt, stays there, and leaves."""

import pytest

from ledger.models import Batch
from ledger.transitions import verbs
from tests.support.bench import PAST_THE_WINDOW


def test_an_unknown_on_a_standard_queue_waits_for_a_person(bench):
    bench.send("unknown")
    bench.wait(86400)
    assert bench.claim() == []
    assert bench["a"].state == "unknown"
    assert not Batch.objects.get().closed


@pytest.mark.parametrize("verdict", ["retryable", "permanent", "throttled", "unknown"])
def test_a_failed_resend_does_not_lift_the_doubt(bench, verdict):
    bench.send("unknown")
    since = bench["a"].doubt_since
    bench.wait(5)
    bench.act(verbs.RESEND, "a")
    bench.send(verdict)
    assert (bench["a"].state, bench["a"].doubt_since) == ("unknown", since)
    assert "may have been written" in bench.act(verbs.REQUEUE, "a")


def test_a_person_allows_one_more_write_and_no_more(bench):
    bench.send("unknown")
    bench.act(verbs.RESEND, "a")
    bench.send("retryable")  # It wrote nothing, so the choice stands.
    bench.wait(5)
    bench.send("unknown")
    bench.wait(3600)
    assert bench.claim() == []


@pytest.mark.parametrize("verdict", ["succeeded", "unknown"])
def test_a_second_write_is_flagged_as_a_possible_duplicate(bench, verdict):
    bench.send("unknown")
    bench.act(verbs.RESEND, "a")
    bench.send(verdict)
    assert bench["a"].duplicated


def test_a_receipt_during_a_resend_flags_a_possible_duplicate(bench):
    bench.send("unknown")
    bench.act(verbs.RESEND, "a")
    (call,) = bench.claim()
    bench.receipt(bench.token("a"))
    bench.reply(call, "succeeded")
    assert (bench["a"].state, bench["a"].duplicated) == ("succeeded", True)


def test_a_receipt_outranks_the_lost_reply_that_follows_it(bench):
    (call,) = bench.claim()
    bench.receipt(bench.token("a"))
    bench.reply(call, "unknown")
    assert (bench["a"].state, bench["a"].duplicated) == ("succeeded", False)
    assert bench.attempts("a") == [("unknown", "receipt")]


def test_on_unknown_resend_sends_it_again_until_its_attempts_run_out(make):
    bench = make(on_unknown="resend", max_attempts=3)
    bench.add("a")
    for _ in range(3):
        bench.send("unknown")
        bench.wait(3600)
    assert bench.claim() == []
    assert bench["a"].state == "unknown"
    assert bench["a"].history.filter(verb="auto_resent").count() == 2


def test_fifo_resends_under_the_same_deduplication_id(fifo):
    first = fifo.abandon()
    (second,) = fifo.claim()
    assert second.entries[0].wire == first.entries[0].wire
    fifo.reply(second, "succeeded")
    assert fifo.attempts("a") == [("unknown", "resent"), ("succeeded", "")]
    assert not fifo["a"].duplicated


def test_fifo_leaves_it_for_a_person_after_the_window_and_holds_its_group(fifo):
    fifo.send("unknown")
    fifo.wait(PAST_THE_WINDOW)
    assert fifo.claim() == []
    fifo.add("other", group="h")
    assert fifo.send("succeeded") == ["other"]
    fifo.act(verbs.ARRIVED, "a")
    assert fifo.send("succeeded") == ["b"]


def test_the_window_runs_from_the_first_doubt(fifo):
    fifo.send("unknown")
    fifo.wait(200)
    fifo.send("unknown")
    fifo.wait(60)
    assert fifo.claim() == []


@pytest.mark.parametrize(
    ("verdict", "state", "resolution"),
    [
        ("succeeded", "succeeded", "late_success"),
        ("retryable", "retrying", "late_failure"),
        ("permanent", "invalid", "late_failure"),
        ("unknown", "unknown", ""),
    ],
)
def test_a_late_reply_settles_an_abandoned_batch(bench, verdict, state, resolution):
    call = bench.abandon()
    assert bench["a"].state == "unknown"
    bench.reply(call, verdict)
    bench.settle(call)
    assert bench["a"].state == state
    assert bench.attempts("a") == [("unknown", resolution)]
    assert Batch.objects.get().closed == bool(resolution)
    assert bench["a"].history.filter(verb="late_reply").count() == 1


@pytest.mark.parametrize("verb", [verbs.RESEND, verbs.NOT_ARRIVED, verbs.DISCARD], ids=lambda verb: verb.name)
def test_a_late_success_overrules_a_decision_that_has_sent_nothing_yet(bench, verb):
    call = bench.abandon()
    bench.act(verb, "a")
    bench.reply(call, "succeeded")
    assert bench.claim() == []
    assert (bench["a"].state, bench["a"].duplicated) == ("succeeded", False)


def test_a_late_success_after_a_resend_flags_a_duplicate(bench):
    call = bench.abandon()
    bench.act(verbs.NOT_ARRIVED, "a")
    bench.send("succeeded")
    bench.reply(call, "succeeded")
    assert bench["a"].duplicated


def test_a_late_failure_leaves_the_doubt_of_another_attempt(bench):
    call = bench.abandon()
    bench.act(verbs.RESEND, "a")
    bench.send("unknown")
    bench.reply(call, "retryable")
    assert bench["a"].state == "unknown"


@pytest.mark.parametrize("verdict", ["succeeded", "retryable", "permanent"])
def test_a_late_reply_says_nothing_of_a_newer_revision(bench, verdict):
    call = bench.abandon()
    bench.act(verbs.DISCARD, "a")
    bench.act(verbs.CORRECT, "a")
    bench.send("unknown")
    bench.reply(call, verdict)
    assert bench["a"].state == "unknown"
    assert bench.claim() == []


def test_a_late_failure_reaches_a_discarded_record(bench):
    call = bench.abandon()
    bench.act(verbs.DISCARD, "a")
    bench.reply(call, "permanent")
    assert bench["a"].state == "discarded"
    bench.act(verbs.RESTORE, "a")
    assert (bench["a"].state, bench["a"].doubt_since) == ("invalid", None)


def test_a_late_failure_lets_a_person_who_said_it_arrived_stand(bench):
    """They may have seen it, and sending it again on the provider's word could duplicate it."""
    call = bench.abandon()
    bench.act(verbs.ARRIVED, "a")
    bench.reply(call, "retryable")
    assert bench["a"].state == "succeeded"
    assert "It was retryable" in bench["a"].history.get(verb="late_reply").detail
