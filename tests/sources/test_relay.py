"""A message arrives unchanged, once, and is deleted only when its rule is met."""

import json
import random
from threading import Thread

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from ledger.models import Record, Rejection, Revision, SourceMessage, Tally
from ledger.providers.event_loop import run
from ledger.roles import SYSTEM
from ledger.sandbox import marker
from ledger.sources import arrivals, relay, schedule
from ledger.sources.sqs_reader import reader_for
from ledger.transitions import rejections, verbs
from ledger.transitions.change import Change
from ledger.transitions.evidence import Receipt, take_receipts
from tests.support.ledger import states
from tests.support.sources import act, body, show_again, turn

BAD = marker("permanent", once=False)
ATTRIBUTES = {
    "blob": {"DataType": "Binary.gzip", "BinaryValue": "AP8="},
    "price": {"DataType": "Number", "StringValue": "1.10"},
    "who": {"DataType": "String", "StringValue": "Zoë"},
}


@pytest.fixture
def orders(batchops, destination):
    return destination(linger=0, backoff=0.01)


def counts():
    found = Tally.totals(Tally.IMPORT)
    return found["read"], found["duplicate"], found["rejected"]


def test_body_attributes_and_group_arrive_unchanged(batchops, destination, source, sandbox):
    destination(fifo=True, group_field="customer")
    source("inbox.fifo")
    bodies = ['{ "id": 7, "customer": "other",\r\n"n": 1.10 }', "not JSON 🧾", "[1]", body("x" * 300)]
    ids = sandbox.put("inbox.fifo", *bodies, group="g/1", attributes=ATTRIBUTES)
    batchops("drain")
    arrived = [(m["body"], m["group"], m["attributes"]) for m in sandbox.messages("orders.fifo")]
    assert arrived == [(text, "g/1", ATTRIBUTES) for text in bodies]
    assert list(Record.objects.order_by("id").values_list("event_id", flat=True)) == ["7", *ids[1:]]
    assert sandbox.remaining("inbox.fifo") == []
    assert not SourceMessage.objects.exists()


@pytest.mark.parametrize(("verb", "payload"), [(verbs.DISCARD, ""), (verbs.CORRECT, body("b", "mended"))])
def test_a_failed_records_message_waits_for_a_person(batchops, orders, source, sandbox, verb, payload):
    inbox = source()
    sandbox.put("inbox", body("a"), body("b", BAD), body("c", marker("omit")))
    batchops("drain")
    assert sandbox.remaining("inbox") == [body("b", BAD), body("c", marker("omit"))]
    act(verb, "b", payload)
    if payload:
        turn(inbox)
        assert len(sandbox.remaining("inbox")) == 2
    batchops("drain")
    assert sandbox.remaining("inbox") == [body("c", marker("omit"))]


def test_recorded_deletes_before_delivery_and_conflicts_too(orders, source, sandbox):
    inbox = source(acknowledge="recorded")
    sandbox.put("inbox", body("a"), body("a", "other"))
    turn(inbox)
    turn(inbox)
    assert (sandbox.remaining("inbox"), states()) == ([], {"pending": 1})
    assert Rejection.objects.get().payload == body("a", "other")


def test_completed_waits_for_the_consumers_receipt(batchops, destination, source, sandbox):
    destination(receipts=True, linger=0)
    source(acknowledge="completed")
    sandbox.put("inbox", body("a"), body("b"), body("c"))
    batchops("drain")
    tokens = {m["body"]: m["attributes"]["batchops.receipt"]["StringValue"] for m in sandbox.messages()}
    take_receipts([Receipt(tokens[body("a")], "completed"), Receipt(tokens[body("b")], "failed")], Change())
    batchops("drain")
    assert sandbox.remaining("inbox") == [body("b"), body("c")]
    act(verbs.DISCARD, "b")
    batchops("drain")
    assert sandbox.remaining("inbox") == [body("c")]


def test_a_redelivery_brings_only_a_new_handle(batchops, orders, source, sandbox):
    inbox = source()
    sandbox.put("inbox", body("a"), body("a", "other"))
    turn(inbox)
    show_again(inbox)
    turn(inbox)
    assert [m.receives for m in inbox.waiting] == [2, 2]
    assert (counts(), inbox.received) == ((2, 0, 1), 2)
    batchops("drain")  # The sandbox deletes nothing for an old handle.
    assert sandbox.remaining("inbox") == [body("a", "other")]


def test_a_slow_worker_does_not_put_back_an_older_handle(orders, source, sandbox):
    inbox = source()
    sandbox.put("inbox", body("a"))
    [late] = run(reader_for(inbox).receive(1, 0, 0))
    turn(inbox)
    arrivals.commit(inbox, arrivals.examine(inbox, [(late, timezone.now())]), timezone.now())
    assert inbox.waiting.get().receives == 2


def test_a_conflict_redelivered_after_its_deletion_is_not_rejected_again(orders, source, sandbox):
    inbox = source(acknowledge="recorded")
    sandbox.put("inbox", body("a"), body("a", "other"))
    _, late = run(reader_for(inbox).receive(2, 0, 0))
    turn(inbox)
    turn(inbox)
    assert sandbox.remaining("inbox") == []
    arrivals.commit(inbox, arrivals.examine(inbox, [(late, timezone.now())]), timezone.now())
    assert (counts(), inbox.waiting.count()) == ((2, 0, 1), 1)


def test_two_messages_with_one_payload_are_both_deleted(batchops, orders, source, sandbox):
    source()
    sandbox.put("inbox", body("a"), body("a"))
    batchops("drain")
    assert (sandbox.accepted(), sandbox.remaining("inbox"), counts()) == ([body("a")], [], (2, 1, 0))


def test_a_conflict_stays_until_it_is_dismissed(batchops, orders, source, sandbox):
    source()
    sandbox.put("inbox", body("a"), body("a", "second"), body("a", "third"))
    batchops("drain")
    assert sandbox.remaining("inbox") == [body("a", "second"), body("a", "third")]
    rejections.dismiss(Rejection.objects.get(payload=body("a", "third")), SYSTEM, "A test.")
    batchops("drain")
    assert sandbox.remaining("inbox") == [body("a", "second")]


def test_a_conflict_used_as_a_correction_stays_until_that_succeeds(batchops, orders, source, sandbox):
    inbox = source()
    sandbox.put("inbox", body("a", BAD), body("a", "mended"))
    batchops("drain")
    rejections.use(Rejection.objects.get(), Record.objects.get().version, SYSTEM)
    turn(inbox)
    assert len(sandbox.remaining("inbox")) == 2
    batchops("drain")
    assert (sandbox.accepted(), sandbox.remaining("inbox")) == ([body("a", "mended")], [])


@pytest.mark.parametrize("mended", [{"region": {"DataType": "String", "StringValue": "north"}}, {}])
def test_a_conflict_in_attributes_alone_can_be_the_correction(batchops, orders, source, sandbox, client_as, mended):
    source()
    sandbox.rule("permanent", times=1)
    sandbox.put("inbox", body("a"), attributes={"region": {"DataType": "String", "StringValue": "nrth"}})
    sandbox.put("inbox", body("a"), attributes=mended)
    batchops("drain")
    support, record, url = client_as("support"), Record.objects.get(), f"/rejections/{Rejection.objects.get().pk}/"
    assert "(attributes).region" in support.get(url).text
    support.post(url, {"use": 1, "version": record.version})
    batchops("drain")
    assert [(m["body"], m["attributes"] or {}) for m in sandbox.messages()] == [(body("a"), mended)]
    assert "(attributes).region" in support.get(f"/records/{record.pk}/").text


def test_a_corrected_record_keeps_its_group_and_attributes(batchops, destination, source, sandbox):
    destination(fifo=True, group_field="note")
    source("inbox.fifo")
    sandbox.put("inbox.fifo", body("a", BAD), group="g", attributes=ATTRIBUTES)
    batchops("drain")
    act(verbs.CORRECT, "a", body("a", "mended"))
    batchops("drain")
    assert [(m["group"], m["attributes"]) for m in sandbox.messages("orders.fifo")] == [("g", ATTRIBUTES)]


def test_nothing_is_kept_or_deleted_if_the_commit_fails(orders, source, sandbox):
    def fail_on_keeping_the_message(execute, sql, *rest):
        if sql.startswith("INSERT") and "ledger_sourcemessage" in sql:
            raise ZeroDivisionError
        return execute(sql, *rest)

    inbox = source(acknowledge="recorded")
    sandbox.put("inbox", body("a"))
    with connection.execute_wrapper(fail_on_keeping_the_message), pytest.raises(ZeroDivisionError):
        turn(inbox)
    assert (Revision.objects.count(), sandbox.remaining("inbox")) == (0, [body("a")])


def test_a_fifo_source_keeps_its_order_with_two_workers(batchops, destination, source, sandbox):
    destination(fifo=True, group_field="note", backoff=0.01)
    inbox, chance = source("inbox.fifo", acknowledge="recorded"), random.Random(5)
    for n in range(0, 120, 4):
        sandbox.put("inbox.fifo", *(body(n + k) for k in range(4)), group=f"g{chance.randrange(8)}")
    sandbox.rule("retryable", operation="DeleteMessageBatch", rate=0.03)

    def work():
        while sandbox.remaining("inbox.fifo"):
            relay(inbox.pk, lambda: True)
        connection.close()

    workers = [Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    batchops("drain")
    arrived = [(m["group"], json.loads(m["body"])["id"]) for m in sandbox.messages("orders.fifo")]
    assert len(arrived) == 120
    assert sorted(arrived, key=lambda pair: pair[0]) == sorted(arrived)


def test_drain_ends_with_more_sources_than_turns(batchops, orders, source, sandbox, monkeypatch):
    monkeypatch.setattr(schedule, "AT_ONCE", 2)
    names = [f"inbox{n}" for n in range(schedule.AT_ONCE + 1)]
    for name in names:
        source(name)
        sandbox.put(name, body(name))
    assert len(schedule.due()) == schedule.AT_ONCE
    batchops("drain")
    assert sorted(sandbox.accepted()) == [body(name) for name in names]
    assert not any(map(sandbox.remaining, names))


def test_a_stop_commits_what_is_in_flight_and_asks_for_no_more(orders, source, sandbox):
    inbox, answers = source(), iter([True])
    sandbox.put("inbox", *map(body, range(30)))
    relay(inbox.pk, lambda: next(answers, False))
    assert (states(), sandbox.stats()["calls.ReceiveMessage"]) == ({"pending": 10}, 1)


def test_a_commit_costs_the_same_queries_for_any_number_of_messages(orders, source, sandbox):
    inbox, costs = source(), []
    for step, count in enumerate((1, 1, 10)):
        sandbox.put("inbox", *(body(f"{step}-{n}") for n in range(count)))
        received = [(message, timezone.now()) for message in run(reader_for(inbox).receive(10, 30, 0))]
        with CaptureQueriesContext(connection) as queries:
            arrivals.commit(inbox, arrivals.examine(inbox, received), timezone.now())
        costs.append(len(queries))
    assert costs[1] == costs[2]
