"""Damages a ledger that holds a little of everything, and sees `verify` say so."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction

from ledger.maintenance import invariants
from ledger.maintenance import verify as checks
from ledger.maintenance.verify import verify
from ledger.models import Attempt, Batch, GroupWakeup, Heartbeat, History, Import, Record, Rejection, Revision, Tally
from ledger.transitions import verbs
from ledger.worker.schedule import CHORES
from tests.support.bench import Bench, payload

SOME_TIME = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def ledger(db):
    """Each record is named for what became of it."""
    bench = Bench(max_attempts=2, receipts=True, backoff=1000)
    for name, verdict, *steps in [
        ("succeeded", "succeeded"),
        ("completed", "succeeded"),
        ("invalid", "permanent"),
        ("retrying", "retryable"),
        ("unknown", "unknown"),
        ("exhausted", "retryable", verbs.REQUEUE, "retryable"),
        ("discarded", "permanent", verbs.DISCARD),
        ("correcting", "permanent", verbs.SEND_FOR_CORRECTION),
        ("arrived", "unknown", verbs.ARRIVED),
        ("resent", "unknown", verbs.RESEND, "succeeded"),
        ("retried", "retryable", verbs.REQUEUE, "succeeded"),
        ("corrected", "permanent", verbs.CORRECT, "succeeded"),
    ]:
        bench.add(name)
        for step in (verdict, *steps):
            bench.send(step) if isinstance(step, str) else bench.act(step, name)
    bench.receipt(bench.token("completed"))
    bench.add("sending")
    bench.claim()
    bench.take(payload("pending"), payload("pending"), payload("pending", conflict=True))

    fifo = Bench(fifo=True, name="ordered")
    fifo.add("first", "second", "head", "waiting")
    for verdict in ("unknown", "succeeded", "succeeded", "permanent"):
        fifo.send(verdict)
    Tally.fold()
    assert verify() == []
    return bench


def record(name):
    return Record.objects.filter(event_id=name)


def of(model, name, **where):
    return model.objects.filter(record=record(name).get(), **where)


def batch(name):
    return Batch.objects.filter(pk=record(name).get().batch_id)


def tally(kind, label):
    return Tally.objects.filter(pk=Tally.objects.filter(kind=kind, label=label).earliest("id").pk)


def swap_heads():
    record("head").update(place="waiting")
    record("waiting").update(place="head", due_at=SOME_TIME)


def swap_batches():
    """As if "second" had been sent before the resend of "first"."""
    first, second = record("first").get().batch_id, record("second").get().batch_id
    for name, number, batch_id in (("first", 2, second), ("second", 1, first)):
        record(name).update(batch=batch_id)
        of(Attempt, name, number=number).update(batch=batch_id)


def lose_the_head():
    record("head").update(place="waiting")
    GroupWakeup.objects.all().delete()


def lose_without_trace():
    of(Revision, "pending").delete()
    record("pending").delete()


# What `verify` must say, and the damage.
RECORDS = [
    ("invalid", "does not follow", lambda: record("invalid").update(state="exhausted")),
    ("retrying", "does not follow", lambda: record("retrying").update(state="pending", is_open=False)),
    ("discarded", "does not follow", lambda: of(History, "discarded").delete()),
    ("invalid", "does not follow", lambda: of(Attempt, "invalid").update(outcome="retryable")),
    ("invalid", "without evidence", lambda: record("invalid").update(state="succeeded", is_open=False)),
    ("succeeded", "has evidence and is not", lambda: record("succeeded").update(state="pending", due_at=SOME_TIME)),
    ("sending", "without evidence", lambda: record("sending").update(arrived=True)),
    ("succeeded", "count of attempts", lambda: record("succeeded").update(attempts=2)),
    ("retried", "count of attempts", lambda: of(Attempt, "retried", number=1).delete()),
    ("succeeded", "latest batch", lambda: record("succeeded").update(batch=None)),
    ("pending", "revisions are not all there", lambda: of(Revision, "pending").delete()),
    ("corrected", "revisions are not all there", lambda: of(Revision, "corrected", number=1).delete()),
    ("succeeded", "consumer status", lambda: record("succeeded").update(consumer="completed", receipt_due_at=None)),
    ("completed", "consumer status", lambda: of(Revision, "completed").update(receipt="failed")),
    ("unknown", "doubt disagrees", lambda: of(Attempt, "unknown").update(resolution="not_arrived")),
    ("arrived", "doubt disagrees", lambda: of(Attempt, "arrived").update(resolution="")),
    ("retried", "after it had succeeded", lambda: of(Attempt, "retried").update(outcome="succeeded")),
    ("resent", "nothing allowed that", lambda: of(History, "resent").delete()),
    ("resent", "nothing allowed that", lambda: of(History, "resent").update(verb="requeue")),
    ("first", "nothing allowed that", lambda: of(History, "first").delete()),
    ("succeeded", "belongs to no batch", lambda: batch("succeeded").delete()),
    ("succeeded", "no batch of its destination", lambda: batch("succeeded").update(destination=10**6)),
    ("corrected", "names no revision", lambda: of(Attempt, "corrected", number=1).update(revision=3)),
    ("retried", "has no outcome", lambda: of(Attempt, "retried", number=1).update(outcome="")),
    ("corrected", "not of the size", lambda: of(Revision, "corrected", number=2).update(payload="{}")),
    ("invalid", "its cause", lambda: record("invalid").update(cause=record("head").get().cause)),
    ("unknown", "leave to resend", lambda: record("unknown").update(risk_accepted=True)),
    ("waiting", "has no head", lose_the_head),
    ("waiting", "overtook", swap_heads),
    ("second", "overtook", swap_batches),
    ("pending", "not what came in", lambda: of(Revision, "pending").update(payload=payload("pendinG"))),
    ("corrected", "not what came in", lambda: of(Revision, "corrected", number=1).update(attributes="{}")),
]
# Damage to one record by itself, which the database refuses.
REFUSED = [
    ("retrying", {"charged": 5}),
    ("invalid", {"pruned": True}),
    ("unknown", {"doubt_since": None}),
    ("retrying", {"doubt_since": SOME_TIME}),
    ("invalid", {"is_open": False}),
    ("invalid", {"first_failed_at": None}),
    ("discarded", {"restore_to": ""}),
    ("pending", {"risk_accepted": True}),
    ("succeeded", {"receipt_due_at": None}),
    ("pending", {"due_at": None}),
    ("succeeded", {"due_at": SOME_TIME}),
    ("waiting", {"due_at": SOME_TIME}),
    ("head", {"place": "out"}),
    ("pending", {"state": "waiting"}),
    ("correcting", {"hand_back_to": ""}),
    ("invalid", {"urgent": True}),
]
BATCHES = [
    ("succeeded", "counts disagree", lambda: batch("succeeded").update(succeeded=0, failed=1)),
    ("sending", "counts disagree", lambda: batch("sending").update(submitted=2)),
    ("sending", "counts disagree", lambda: batch("sending").update(record_ids=[1])),
    ("unknown", "unresolved unknowns", lambda: batch("unknown").update(unresolved=0)),
    ("succeeded", "belongs to no record", lambda: record("succeeded").delete()),
]
COUNTS = [
    (
        "'succeeded' (state) for orders is stored as 1, but is really 6",
        lambda: tally("state", "succeeded").update(count=1),
    ),
    ("'pending' (state) for orders is stored as 1, but is really 0", lose_without_trace),
    ("'invalid' (cause", lambda: tally("cause", "invalid").update(count=9)),
    ("'awaited' (consumer)", lambda: tally("consumer", "awaited").delete()),
    ("'unknown' (import", lambda: tally("import", "unknown").update(count=9)),
    ("'read' (import", lambda: tally("import", "read").update(count=99)),
    ("'read' (import", lambda: tally("import", "duplicate").delete()),
    ("'rejected' (import", lambda: Rejection.objects.all().delete()),
    ("'open' (rejection)", lambda: Rejection.objects.update(resolution="dismissed")),
    ("'failed' (outcome", lambda: tally("outcome", "permanent").update(count=99)),
    ("'succeeded' (outcome", lambda: batch("succeeded").update(settled_at=SOME_TIME)),
    ("of its 99 rows were read", lambda: Import.objects.update(rows=99)),
]


def test_the_database_refuses_a_record_that_contradicts_itself(ledger):
    for name, damage in REFUSED:
        with pytest.raises(IntegrityError, match="record_"), transaction.atomic():
            record(name).update(**damage)


def found_after(damage):
    with transaction.atomic():
        damage()
        problems = verify()
        transaction.set_rollback(True)
    return problems


def test_it_names_a_damaged_record_and_what_is_wrong_with_it(ledger):
    said = ""
    for name, words, damage in RECORDS:
        about = "".join(line for line in found_after(damage) if line.startswith((f"Record {name} ", f"Record {name}:")))
        assert words in about, name
        said += about
    assert [rule for rule in invariants.RECORDS if rule not in said] == []


def test_it_names_a_damaged_batch_and_what_is_wrong_with_it(ledger):
    said = ""
    for name, words, damage in BATCHES:
        about = "".join(line for line in found_after(damage) if line.startswith(f"Batch {batch(name).get().pk}:"))
        assert words in about, name
        said += about
    assert [rule for rule in invariants.BATCHES if rule not in said] == []


def test_it_names_a_wrong_count(ledger):
    for words, damage in COUNTS:
        assert words in "\n".join(found_after(damage))


@pytest.mark.parametrize("damage", [{"failed": 1}, {"unresolved": 1}, {"settled_at": None}], ids=str)
def test_the_database_itself_refuses_a_batch_that_does_not_balance(ledger, damage):
    with pytest.raises(IntegrityError, match="batch_balances"):
        batch("succeeded").update(**damage)


def test_it_says_only_a_little_of_a_great_deal_of_damage(ledger):
    ledger.add(*map(str, range(100)))
    Record.objects.update(size=0)
    assert len(verify()) == checks.SHOWN


def test_it_sees_one_moment_while_others_commit_between_its_queries(transactional_db):
    bench = Bench(fifo=True)

    def work(number):
        bench.add(str(number))
        bench.send("succeeded")
        Tally.fold()
        connection.close()

    seen = []

    def between(execute, sql, *arguments):
        answer = execute(sql, *arguments)
        if sql.lstrip().startswith(("SELECT", "WITH")):
            seen.append(connection.connection.execute("SELECT COUNT(*) FROM ledger_batch").fetchone()[0])
            pool.submit(work, len(seen)).result(60)
        return answer

    work(0)
    with ThreadPoolExecutor(1) as pool, connection.execute_wrapper(between):
        assert verify() == []
    assert set(seen) == {1}
    assert Batch.objects.count() == len(seen) + 1 > 5


def test_it_is_right_while_workers_run(destination, sandbox, submit, drain):
    sandbox.chaos(calls=0.05, entries=0.1)
    settings = {"backoff": 0.01, "concurrency": 4}
    for target in (destination(**settings), destination("ordered", fifo=True, group_field="group", **settings)):
        submit(target, [payload(number, f"g{number % 60}") for number in range(600)])

    def work():
        drain()
        connection.close()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            assert verify() == []
        working.result()
    assert Tally.totals(Tally.STATE)["succeeded"] >= 600
    assert verify() == []


def test_beats_check_shows_on_the_overview_until_a_whole_verify_passes(ledger, client_as):
    def overview_after_a_check():
        CHORES["verify"].run()
        return client_as("viewer").get("/").text

    assert "Verified" in overview_after_a_check()
    batch("unknown").update(unresolved=0)
    page = overview_after_a_check()
    assert "Verification failed" in page
    assert "its count of unresolved unknowns is wrong" in page

    batch("unknown").update(unresolved=1)
    assert "Verification failed" in overview_after_a_check()
    call_command("verify", stdout=io.StringIO())
    assert "Verification failed" not in overview_after_a_check()


def test_the_command_fails_and_says_what_disagrees(ledger):
    record("invalid").update(state="succeeded", is_open=False)
    output = io.StringIO()
    with pytest.raises(CommandError, match="The ledger does not balance"):
        call_command("verify", stdout=output)
    assert "Record invalid of orders (succeeded)" in output.getvalue()
    assert "Record invalid" in Heartbeat.objects.get(name=Heartbeat.VERIFY).problem
