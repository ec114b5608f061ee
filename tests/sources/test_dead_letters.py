import pytest

from ledger.models import Attempt, Record, Rejection, Tally
from ledger.sandbox import marker
from ledger.transitions import verbs
from tests.support.ledger import states
from tests.support.sources import act, body, turn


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
    assert (states(), sandbox.remaining("dead")) == ({"invalid": 1}, [text])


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
    assert (states(), len(sandbox.remaining("dead"))) == ({"unknown": 1}, 2)


def test_a_letter_of_a_pruned_record_is_kept_for_a_person(batchops, dead, submit, sandbox):
    submit(dead().destination, [body("a")])
    batchops("drain")
    Record.objects.update(pruned=True)
    Record.objects.get().revisions.all().delete()
    sandbox.dead_letter("orders", "dead")
    batchops("drain")
    assert "no longer kept" in Rejection.objects.get().reason
    assert sandbox.remaining("dead") == [body("a")]
