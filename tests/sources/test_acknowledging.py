"""Waiting messages, and what happens when the queue goes wrong."""

from datetime import timedelta

import pytest
from django.utils import timezone

from ledger.models import Destination, Source, SourceMessage
from ledger.providers.event_loop import run
from ledger.sources import acknowledging, forget_old
from ledger.sources.health import failing, health
from ledger.sources.sqs_reader import DONE, LONGEST_HIDDEN, reader_for
from ledger.transitions import verbs
from ledger.worker.drain import drain
from tests.support.sources import act, body, make_due, show_again, turn

DELETE, EXTEND = "DeleteMessageBatch", "ChangeMessageVisibilityBatch"


@pytest.fixture
def inbox(batchops, destination, source, sandbox):
    """It holds the messages of the pending records a and b."""
    destination(linger=0)
    inbox = source()
    sandbox.put("inbox", body("a"), body("b"))
    turn(inbox)
    return inbox


def ago(**span):
    return timezone.now() - timedelta(**span)


def hidden_for(source):
    return [round((m.visible_at - timezone.now()).total_seconds() / 30) * 30 for m in source.waiting.order_by("id")]


@pytest.mark.parametrize("stop", ["source paused", "destination paused", "destination held"])
def test_polling_stops_while_deletes_and_extensions_go_on(batchops, inbox, sandbox, stop):
    if stop == "destination held":
        Destination.objects.update(held_at=timezone.now())
    else:
        batchops(stop.split()[0], "pause", "inbox" if "source" in stop else "orders")
    sandbox.put("inbox", body("c"))
    act(verbs.DISCARD, "a")
    inbox.waiting.filter(record__event_id="b").update(extend_at=timezone.now())
    turn(inbox)
    assert (inbox.received, sandbox.remaining("inbox"), hidden_for(inbox)) == (2, [body("b"), body("c")], [60])
    assert sandbox.stats()[f"calls.{EXTEND}"] == 1


def test_extensions_grow_and_end_before_twelve_hours(inbox):
    SourceMessage.objects.update(received_at=ago(hours=1))
    inbox.waiting.filter(record__event_id="b").update(received_at=ago(seconds=LONGEST_HIDDEN - 300))
    make_due("extend_at")
    turn(inbox)
    assert hidden_for(inbox) == [900, 240]
    assert [m.extend_at is None for m in inbox.waiting.order_by("id")] == [False, True]
    show_again(inbox)
    turn(inbox)
    assert all(m.extend_at and m.received_at > ago(minutes=5) for m in inbox.waiting)


def test_no_more_than_max_in_flight_are_held(batchops, inbox, sandbox):
    batchops("source", "set", "inbox", "max_in_flight=25")
    sandbox.put("inbox", *map(body, range(60)))
    turn(inbox)
    turn(inbox)
    assert (inbox.received, health()[0].condition) == (25, "full")
    Source.objects.update(polled_at=ago(minutes=2))
    assert "its 25 waiting messages" in failing()[0].problem
    batchops("drain")
    assert (len(sandbox.accepted()), sandbox.remaining("inbox")) == (62, [])


@pytest.mark.parametrize("fault", ["retryable", "permanent", "omit", "both", "drop", "garbage", "throttle"])
def test_a_failed_delete_is_made_again_and_counted(batchops, inbox, sandbox, fault):
    sandbox.rule(fault, '"a"', operation=DELETE, times=1)
    batchops("drain")
    inbox.refresh_from_db()
    assert (sandbox.remaining("inbox"), inbox.waiting.count(), inbox.deleted) == ([], 0, 2)
    assert inbox.failed_deletes >= 1


def test_a_delete_that_keeps_failing_is_shown_until_it_works(batchops, inbox, sandbox, client_as, monkeypatch):
    monkeypatch.setattr(acknowledging, "DRAIN_TRIES", 2)
    sandbox.rule("retryable", '"a"', operation=DELETE, code="InternalError", message="<b>Broken</b>.")
    assert "1 message cannot be deleted: <b>Broken</b>. (InternalError)" in batchops("drain")
    assert sandbox.remaining("inbox") == [body("a")]
    operator, viewer = client_as("operator"), client_as("viewer")
    for page in ("/", "/destinations/orders/"):
        assert "1 message cannot be deleted: &lt;b&gt;Broken" in operator.get(page).text
        assert "1 message cannot be deleted" in (seen := viewer.get(page).text) and "Broken" not in seen
    sandbox.clear()
    make_due("delete_at")
    batchops("drain")
    assert (sandbox.remaining("inbox"), failing()) == ([], [])


def test_a_message_that_never_comes_back_is_given_up(inbox, sandbox):
    act(verbs.DISCARD, "a")
    SourceMessage.objects.update(handle="stale", visible_at=ago(minutes=6), failures=1)
    turn(inbox)
    assert [m.record.event_id for m in inbox.waiting] == ["b"]
    assert "ReceiptHandleIsInvalid" in inbox.delete_error


def test_an_old_handles_success_does_not_close_a_redelivered_message(inbox):
    act(verbs.DISCARD, "a")
    [old] = acknowledging.deletable(inbox, timezone.now(), 10)
    SourceMessage.objects.update(handle="newer")
    acknowledging.settle_deletes(inbox, [(old, DONE)], timezone.now())
    assert inbox.waiting.count() == 2


def test_a_failed_extension_is_shown_and_made_again(inbox, sandbox, client_as):
    sandbox.rule("retryable", '"a"', operation=EXTEND, times=1)
    make_due("extend_at")
    turn(inbox)
    assert [seconds > 30 for seconds in hidden_for(inbox)] == [False, True]
    assert "1 failed visibility extension in all" in client_as("viewer").get("/destinations/orders/").text
    first = inbox.waiting.order_by("id")[0]
    assert first.extend_at < first.visible_at
    make_due("extend_at")
    turn(inbox)
    assert hidden_for(inbox) == [60, 60]


def test_a_broken_source_backs_off_says_why_and_recovers(batchops, inbox, sandbox, client_as):
    sandbox.rule("denied", operation="ReceiveMessage")
    sandbox.put("inbox", body("c"))
    while inbox.failures < 2:
        assert drain(hold_wait=0.3) == []
        inbox.refresh_from_db()
    assert "AccessDenied" in batchops("status")
    assert "The source inbox is failing" in client_as("viewer").get("/").text
    Source.objects.update(retry_at=timezone.now() + timedelta(hours=1))
    sandbox.clear()
    turn(inbox)
    assert inbox.received == 2
    batchops("source", "resume", "inbox")
    batchops("drain")
    assert "Source inbox of orders: active, 3 received, 0 waiting." in batchops("status")


def test_drain_waits_for_messages_that_a_lost_reply_has_hidden(batchops, destination, source, sandbox):
    destination()
    source()
    Source.objects.update(visibility=1)
    sandbox.put("inbox", body("a"))
    sandbox.rule("drop", operation="ReceiveMessage", times=1)
    batchops("drain")
    assert (sandbox.accepted(), sandbox.remaining("inbox")) == ([body("a")], [])


def test_drain_waits_for_messages_that_a_killed_worker_had_received(batchops, destination, source, sandbox):
    destination()
    inbox = source()
    Source.objects.update(visibility=1)
    sandbox.put("inbox", body("a"))
    assert run(reader_for(inbox).receive(1, 1, 0))
    batchops("drain")
    assert (sandbox.accepted(), sandbox.remaining("inbox")) == ([body("a")], [])


def test_rows_are_forgotten_once_no_queue_can_hold_their_message(inbox):
    inbox.waiting.filter(record__event_id="a").update(visible_at=ago(days=15))
    inbox.waiting.filter(record__event_id="b").update(deleted_at=ago(days=13))
    forget_old()
    assert [m.record.event_id for m in SourceMessage.objects.all()] == ["b"]
