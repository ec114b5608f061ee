import json
from importlib import import_module

import pytest
from django.utils import timezone

from ledger.db import sets
from ledger.delivery.claim import MOST_BYTES, claim
from ledger.delivery.loop import deliver
from ledger.errors import Flaw
from ledger.intake.rows import Row
from ledger.intake.take import stream, take
from ledger.models import Attempt, Record, Rejection, Source, Tally
from ledger.providers.eventbridge import resources_attribute
from ledger.queries.masking import EVERYTHING
from ledger.queries.search import search
from ledger.roles import SYSTEM
from ledger.sandbox import marker
from ledger.sources.letters import opened
from ledger.sources.sqs_reader import QueueMessage
from ledger.transitions import verbs
from ledger.transitions.settling import settle
from tests.providers.kinds import entry, make, send
from tests.support.ledger import states
from tests.support.sources import act, body, show_again, turn


@pytest.fixture
def dead(batchops, destination, source):
    def add(**settings):
        destination(linger=0, **settings)
        return source("dead", dead_letter="true")

    return add


def standing(event_id="a"):
    record = Record.objects.get(event_id=event_id)
    return record.state, record.consumer, record.revision, record.error_code


def test_dead_letters_are_grouped_corrected_and_requeued(batchops, dead, sandbox):
    dead(schema='{"properties": {"note": {"type": "string"}}}')
    sandbox.put("dead", body("a"), body("b", 5), body("c"), dead_letter_source="orders")
    sandbox.put("dead", body("d"), attributes={"ErrorMessage": {"DataType": "String", "StringValue": "No stock."}})
    batchops("drain")
    assert (states(), sandbox.accepted()) == ({"exhausted": 3, "invalid": 1}, [])
    causes = batchops("status")
    assert "It was moved to the dead-letter queue from orders." in causes
    assert "No stock." in causes
    act(verbs.REQUEUE, "a")
    act(verbs.CORRECT, "b", body("b", "five"))
    batchops("drain")
    assert sorted(sandbox.accepted()) == [body("a"), body("b", "five")]
    assert sandbox.remaining("dead") == [body("c"), body("d")]


@pytest.mark.parametrize("receipts", [True, False])
def test_our_own_dead_letter_goes_round_until_it_is_closed(batchops, dead, submit, sandbox, receipts):
    source = dead(receipts=receipts)
    submit(source.destination, [body("a")])
    batchops("drain")
    for revision in (1, 2):
        sandbox.dead_letter("orders", "dead")
        batchops("drain")
        assert standing() == ("succeeded", "failed", revision, "DeadLetter")
        assert sandbox.remaining("dead") == [body("a")]
        act(verbs.REPLAY if revision == 1 else verbs.DISCARD, "a")
        batchops("drain")
        assert sandbox.remaining("dead") == []
    assert (Tally.totals(Tally.IMPORT)["read"], len(sandbox.accepted())) == (1, 2)


@pytest.mark.parametrize("receipts", [True, False])
def test_a_dead_letter_settles_its_unknown(batchops, dead, submit, sandbox, receipts):
    submit(dead(receipts=receipts).destination, [body("a", marker("drop"))])
    batchops("drain")
    assert states() == {"unknown": 1}
    sandbox.dead_letter("orders", "dead")
    batchops("drain")
    assert standing() == ("succeeded", "failed", 1, "DeadLetter")
    assert Attempt.objects.get().resolution == "receipt"


def test_a_late_dead_letter_speaks_only_for_its_own_revision(batchops, dead, submit, sandbox):
    submit(dead().destination, [body("a")])
    batchops("drain")
    sandbox.dead_letter("orders", "later")
    act(verbs.REPLAY, "a")
    sandbox.rule("reset", times=1)
    batchops("drain")
    sandbox.dead_letter("later", "dead")
    batchops("drain")
    assert standing()[:3] == ("unknown", "", 2)


def test_a_body_with_no_id_is_known_by_its_message_id(batchops, dead, sandbox):
    dead()
    [event_id] = sandbox.put("dead", "plain text")
    batchops("drain")
    act(verbs.REQUEUE, event_id)
    batchops("drain")
    sandbox.dead_letter("orders", "dead")
    batchops("drain")
    assert (standing(event_id), states()) == (("succeeded", "failed", 1, "DeadLetter"), {"succeeded": 1})
    assert len(sandbox.remaining("dead")) == 1


def test_a_letter_is_no_evidence_for_what_was_never_written(batchops, dead, submit, sandbox):
    text = body("a", marker("permanent"))
    submit(dead().destination, [text])
    batchops("drain")
    sandbox.put("dead", text)
    batchops("drain")
    assert (states(), sandbox.remaining("dead")) == ({"invalid": 1, "exhausted": 1}, [text])


def test_an_older_twin_is_no_evidence_for_a_requeued_letter(batchops, dead, sandbox):
    source = dead()
    sandbox.put("dead", body("a"))
    sandbox.put("later", body("a"))
    turn(source)
    act(verbs.REQUEUE, "a")
    sandbox.rule("reset", times=1)
    batchops("drain")
    sandbox.dead_letter("later", "dead")
    batchops("drain")
    assert (states(), len(sandbox.remaining("dead"))) == ({"unknown": 1, "exhausted": 1}, 2)


def test_a_letter_of_a_pruned_record_is_a_record_of_its_own(batchops, dead, submit, sandbox):
    submit(dead().destination, [body("a")])
    batchops("drain")
    Record.objects.update(pruned=True)
    Record.objects.get().revisions.all().delete()
    sandbox.dead_letter("orders", "dead")
    batchops("drain")
    assert (states(), sandbox.remaining("dead")) == ({"succeeded": 1, "exhausted": 1}, [body("a")])


def requeue_all():
    failed = Record.objects.filter(state="exhausted").values_list("id", flat=True)
    assert verbs.act(verbs.REQUEUE, dict.fromkeys(failed), SYSTEM) == {}


LETTERS = ['{"id": "order-7", "status": "created"}', '{"id":"order-7","total":10.10}', '{"id":"order-7","total":10.10}']


@pytest.mark.parametrize("fifo", [False, True])
def test_letters_that_share_an_id_are_all_redriven(batchops, destination, source, sandbox, fifo):
    destination(fifo=fifo, linger=0, group_field="id" if fifo else "")
    queue, target = ("dead.fifo", "orders.fifo") if fifo else ("dead", "orders")
    source(queue, dead_letter="true")
    sandbox.put(queue, *LETTERS, group="shop" if fifo else "")
    batchops("drain")
    assert (states(), len(search("order-7", EVERYTHING).records)) == ({"exhausted": 3}, 3)
    requeue_all()
    batchops("drain")
    assert (sandbox.accepted(target), sandbox.remaining(queue)) == (LETTERS, [])


def test_a_redelivered_letter_is_still_one_record_though_its_source_was_replaced(batchops, dead, source, sandbox):
    first = dead()
    sandbox.put("dead", *LETTERS)
    turn(first)
    show_again(first)
    turn(first)
    show_again(first)
    batchops("source", "remove", "dead", "--yes")
    turn(source("dead", dead_letter="true"))
    assert states() == {"exhausted": 3}
    requeue_all()
    batchops("drain")
    assert (len(sandbox.accepted()), sandbox.remaining("dead")) == (3, [])


def test_a_separate_letter_keeps_its_id_when_corrected_and_is_known_when_it_returns(batchops, dead, sandbox):
    dead()
    sandbox.put("dead", body("a", "one"), body("a", "two"))
    batchops("drain")
    second = Record.objects.get(shared_id="a")
    refused = verbs.act(verbs.CORRECT, {second.pk: None}, SYSTEM, payloads={second.pk: body("b", "two")})
    assert refused == {second.pk: "The event ID cannot be changed."}
    act(verbs.CORRECT, second.event_id, body("a", "three"))
    batchops("drain")
    sandbox.put("dead", body("a", "three"))
    batchops("drain")
    assert (standing(second.event_id), standing()[0]) == (("succeeded", "failed", 2, "DeadLetter"), "exhausted")


def test_open_conflicts_of_a_dead_letter_queue_become_records(batchops, destination, source, sandbox):
    destination(linger=0)
    relay = source("dead")
    sandbox.put("dead", *LETTERS[:2])
    batchops("drain")
    Source.objects.update(settings=relay.settings | {"dead_letter": True}, due_at=relay.due_at)  # As 0.1.0 left them.
    batchops("drain")
    assert (states(), Rejection.objects.get().resolution) == ({"succeeded": 1, "exhausted": 1}, "separated")
    assert sandbox.remaining("dead") == LETTERS[1:2]
    requeue_all()
    batchops("drain")
    assert (sandbox.accepted(), sandbox.remaining("dead")) == (LETTERS[:2], [])


def test_a_late_letter_that_0_1_0_rejected_becomes_a_record(batchops, dead, submit):
    source, why = dead(), "It is a dead letter of a record whose payload is no longer kept."
    submit(source.destination, [body("a")])
    take(stream(source.destination, "source", "dead"), [Row(1, body("a"), "a", error=why)])
    sets.execute(import_module("ledger.migrations.0007_separate_records").LATE_LETTERS)
    turn(source)
    assert states() == {"pending": 1, "exhausted": 1}


@pytest.mark.parametrize("text", [body("a", "Zoë"), '{"no": "id"}'])
@pytest.mark.parametrize("receipts", [True, False])
@pytest.mark.parametrize("kind", ["sns", "eventbridge"])
def test_our_own_letter_is_known_inside_its_envelope(batchops, dead, sandbox, kind, receipts, text):
    orders = dead(kind=kind, receipts=receipts).destination
    sandbox.subscribe("orders", "dead")
    take(stream(orders, "api", "API"), [Row(1, text, "a")])
    deliver(orders.pk, lambda: True)  # Some are known only by the message ID, so the reply must be saved first.
    batchops("drain")
    assert (standing(), states()) == (("succeeded", "failed", 1, "DeadLetter"), {"succeeded": 1})


@pytest.mark.parametrize("kind", ["sqs", "sns", "eventbridge"])
def test_a_letter_that_overtakes_its_reply_waits_in_the_queue(dead, sandbox, kind):
    source = dead(kind=kind)
    orders = source.destination
    if kind != "sqs":
        sandbox.subscribe("orders", "dead")
    take(stream(orders, "api", "API"), [Row(1, '{"no": "id"}', "a")])
    with sets.guarded():
        [call] = claim(orders, 1, timezone.now(), MOST_BYTES)
    call.reply = orders.provider.send(call.entries)
    if kind == "sqs":
        sandbox.dead_letter("orders", "dead")
    sandbox.put("dead", body("b"))
    turn(source)
    assert (states(), len(sandbox.remaining("dead"))) == ({"sending": 1, "exhausted": 1}, 2)
    with sets.guarded():
        settle(orders, [call], timezone.now())
    sandbox.dead_letter("dead", "later")  # There and back, which makes it visible again.
    sandbox.dead_letter("later", "dead")
    turn(source)
    assert (standing(), states()) == (("succeeded", "failed", 1, "DeadLetter"), {"succeeded": 1, "exhausted": 1})


@pytest.mark.parametrize("kind", ["sns", "eventbridge"])
def test_a_wrapped_letter_settles_its_unknown(batchops, dead, submit, sandbox, kind):
    sandbox.subscribe("orders", "later")
    submit(dead(kind=kind).destination, [body("a", marker("drop"))])
    batchops("drain")
    assert states() == {"unknown": 1}
    sandbox.dead_letter("later", "dead")
    batchops("drain")
    assert (standing(), states()) == (("succeeded", "failed", 1, "DeadLetter"), {"succeeded": 1})


def publish(sandbox, kind, text, attributes=None, **settings):
    """Another program's message, which goes through the destination's topic or bus to the dead-letter queue."""
    sandbox.subscribe("orders", "later")
    provider = make(sandbox, kind, **settings)
    provider.send([entry(provider, text, attributes=attributes)])
    sandbox.dead_letter("later", "dead")
    return sandbox.accepted("later")[-1]


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("sns", {"n": {"DataType": "Number", "StringValue": "7"}, "b": {"DataType": "Binary", "BinaryValue": "AP8="}}),
        ("eventbridge", resources_attribute(["arn:aws:s3:::lake"])),
    ],
)
def test_requeue_publishes_what_the_envelope_held(batchops, dead, sandbox, kind, attributes):
    dead(kind=kind)
    publish(sandbox, kind, '{"id":"a","note":"Zoë \\"x\\"","total":10.10}', attributes)
    batchops("drain")
    act(verbs.REQUEUE, "a")
    batchops("drain")
    first, again = ((message["body"], message["attributes"]) for message in sandbox.messages())
    assert again == first


def test_a_letters_subject_is_published_again(sandbox, destination):
    envelope = json.loads(publish(sandbox, "sns", "Hello")) | {"Subject": "News"}
    topic = destination(kind="sns")
    letter = opened(QueueMessage("m1", "handle", json.dumps(envelope)), topic)
    assert entry(topic.provider, letter.payload, attributes=letter.attributes).wire == {
        "Message": "Hello",
        "Subject": "News",
    }


def test_a_queue_gets_its_envelope_back_unchanged(batchops, dead, sandbox):
    sandbox.subscribe("topic", "dead")
    send(make(sandbox, "sns", "topic"), body("a"))
    dead()
    batchops("drain")
    requeue_all()
    batchops("drain")
    assert sandbox.accepted() == sandbox.accepted("dead") != [body("a")]


def test_an_event_of_another_type_is_not_offered_for_requeue(batchops, dead, sandbox):
    dead(kind="eventbridge")
    publish(sandbox, "eventbridge", body("a"), detail_type="Order cancelled")
    batchops("drain")
    assert standing() == ("invalid", "", 1, "OtherEvent")


@pytest.mark.parametrize("kind", ["sns", "eventbridge"])
def test_a_destinations_own_envelope_is_never_published(sandbox, destination, kind):
    with pytest.raises(Flaw, match="wrapped twice"):
        entry(destination(kind=kind).provider, publish(sandbox, kind, body("a")))


@pytest.mark.parametrize("kind", ["sqs", "eventbridge"])
@pytest.mark.parametrize("dead_letter", [True, False])
def test_the_trace_header_is_kept(batchops, destination, source, sandbox, kind, dead_letter):
    destination(kind=kind, linger=0)
    source("dead", dead_letter=dead_letter)
    traces = [f"Root=1-5759e988-bd862e3fe1be46a99427279{n};Sampled=1" for n in (1, 2)]
    for trace in traces:
        sandbox.put("dead", body("a"), trace=trace)
    batchops("drain")
    requeue_all()
    batchops("drain")
    assert [message["trace"] for message in sandbox.messages()] == traces[: 2 if dead_letter else 1]
