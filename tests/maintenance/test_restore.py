import io
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from django.utils import timezone

from ledger import actions
from ledger.errors import Problem
from ledger.intake import imports, uploads
from ledger.maintenance import restore
from ledger.maintenance.restore import restored
from ledger.maintenance.verify import verify
from ledger.models import Action, Heartbeat, Import, Record, Source
from ledger.roles import SYSTEM
from ledger.transitions import verbs
from ledger.transitions.evidence import confirm_found
from tests.support.bench import PAST_THE_WINDOW, Bench, payload
from tests.support.ledger import accepted_ids, orders
from tests.support.servers import Postgres

UNFINISHED = ["retrying", "exhausted", "invalid", "correcting", "unknown", "resending", "sending", "pending"]


@pytest.fixture(params=[{}, {"fifo": True}, {"on_unknown": "resend"}], ids=["standard", "fifo", "resend"])
def bench(request, db):
    """Restored, with records named for their states in the backup."""
    bench = Bench(max_attempts=2, backoff=100, **request.param)

    def add(*names):
        bench.take(*(payload(name, name) for name in names))

    add("exhausted")
    bench.send("retryable")
    bench.wait(100)
    bench.send("retryable")
    add("succeeded", "retrying", "invalid", "correcting", "discarded", "unknown", "resending")
    bench.send("succeeded", "retryable", "permanent", "permanent", "permanent", "unknown", "unknown")
    bench.act(verbs.TAKE, "correcting")
    bench.act(verbs.DISCARD, "discarded")
    add("sending")
    bench.act(verbs.RESEND, "resending")
    bench.claim()
    add("pending")
    assert restored(SYSTEM).doubted == len(UNFINISHED)
    assert verify() == []
    yield bench
    assert verify() == []


def test_nothing_unfinished_is_sent_by_itself_or_by_a_requeue(bench):
    assert bench.states() == dict.fromkeys(UNFINISHED, "unknown") | {"succeeded": "succeeded", "discarded": "discarded"}
    assert not bench.act(verbs.RESTORE, "discarded")
    for name in (*UNFINISHED, "discarded"):
        assert "Unknown page" in bench.act(verbs.REQUEUE, name)
    assert bench.claim() == []
    bench.wait(PAST_THE_WINDOW)
    assert bench.claim() == []


@pytest.mark.parametrize(
    ("verb", "sent", "state"),
    [
        (verbs.ARRIVED, 0, "succeeded"),
        (verbs.NOT_ARRIVED, len(UNFINISHED), "succeeded"),
        (verbs.RESEND, len(UNFINISHED), "succeeded"),
        (verbs.DISCARD, 0, "discarded"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_every_way_out_works(bench, verb, sent, state):
    assert not any(bench.act(verb, name) for name in UNFINISHED)
    assert verify() == []
    assert bench.answer("succeeded") == sent
    assert {bench[name].state for name in UNFINISHED} == {state}


def test_evidence_settles_it(bench):
    bench.receipt(bench.token("pending"))
    confirm_found({bench["invalid"].pk: 1}, bench.now)
    assert bench["pending"].state == bench["invalid"].state == "succeeded"


def test_a_resend_that_fails_leaves_it_in_doubt(bench):
    bench.act(verbs.RESEND, "pending")
    bench.send("permanent")
    assert bench["pending"].state == "unknown"


def test_running_it_again_takes_in_only_what_is_new(bench):
    bench.add("resubmitted")
    assert restored(SYSTEM).doubted == 1
    assert bench["pending"].history.filter(verb="put_in_doubt").count() == 1


def test_the_unknown_page_says_why(bench, client_as):
    page = client_as("viewer").get("/unknown/").text
    assert page.count("nothing sends it by itself") == len(UNFINISHED)
    assert page.count("restored from a backup") >= len(UNFINISHED)


def test_actions_imports_and_sources_send_nothing(transactional_db):
    bench, other = Bench(max_attempts=1), Bench(name="other")
    bench.add(*map(str, range(30)))
    bench.answer("retryable")
    waiting = actions.preview(verbs.REQUEUE, Record.objects.all(), SYSTEM, "waiting")
    actions.start(actions.preview(verbs.REQUEUE, Record.objects.all(), SYSTEM, "running"), SYSTEM, careful=True)
    data = payload("uploaded").encode()
    loading, unstarted = (uploads.keep(bench.destination, "a.jsonl", io.BytesIO(data), len(data), SYSTEM) for _ in "12")
    uploads.start(loading, SYSTEM)
    imports.begin(other.destination, "cut-short.csv", 10, "mark", SYSTEM)
    Source.objects.create(name="relay", destination=bench.destination, visibility=30, due_at=timezone.now())

    result = restored(SYSTEM)
    assert (result.doubted, result.actions, bench["uploaded"].state) == (31, 1, "unknown")
    assert Action.objects.get(description="running").status == "cancelled"
    for start in (lambda: actions.start(waiting, SYSTEM), lambda: uploads.start(unstarted, SYSTEM)):
        with pytest.raises(Problem, match="no longer kept"):
            start()
    assert Source.objects.get().paused_at
    assert Import.objects.get(status="loading").destination.paused_at
    assert bench.claim() == []
    assert verify() == []


def test_it_refuses_while_workers_run_but_not_for_a_fresh_backup(db, monkeypatch):
    Heartbeat.record(Heartbeat.WORKER)
    monkeypatch.setattr(restore.time, "sleep", lambda _: Heartbeat.record(Heartbeat.WORKER))
    with pytest.raises(Problem, match="Stop them"):
        restored(SYSTEM)
    monkeypatch.setattr(restore.time, "sleep", lambda _: None)
    assert restored(SYSTEM).doubted == 0


@pytest.mark.slow
def test_a_real_backup_and_restore_sends_nothing_twice(installation, database_url, sandbox, request, tmp_path):
    backup, store = tmp_path / "backup", installation.home / "ledger.sqlite3"
    installation.migrate()
    installation.add_destination("orders", "sqs", on_unknown="resend", **sandbox.settings())
    installation.submit("orders", orders(30))
    if database_url:
        subprocess.run([Postgres.programs() / "pg_dump", "-Fc", "--file", backup, database_url], check=True)
    else:
        with closing(sqlite3.connect(store)) as live:
            live.execute("VACUUM INTO ?", [str(backup)])
    installation.run("drain")

    if database_url:
        url = installation.environment["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        subprocess.run([Postgres.programs() / "pg_restore", "--no-owner", "--dbname", url, backup], check=True)
    else:
        for path in installation.home.glob("ledger.sqlite3*"):
            path.unlink()
        shutil.copy(backup, store)
    shutil.rmtree(installation.home / "sent")  # As if the whole data folder had been restored.
    assert "run `batchops restored`" in installation.run("drain", check=False).stderr
    assert "run `batchops restored`" in installation.run("destination", "resume", "orders", check=False).stderr
    assert "Put 30 records in doubt" in installation.run("restored", "--yes").stdout
    installation.run("drain")
    seen = accepted_ids(sandbox)
    assert len(seen) == 30

    installation.run("settle", "orders", "--arrived", "-", "--reason", "The consumer's log", input="\n".join(seen))
    assert set(installation.states("orders").values()) == {"succeeded"}
    installation.submit("orders", [{"id": "later"}])
    installation.run("drain")
    assert len(accepted_ids(sandbox)) == 31
    installation.run("verify")
