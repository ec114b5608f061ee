import threading
from contextlib import closing

import pytest

from ledger.errors import Problem
from ledger.models import Heartbeat
from ledger.sandbox import marker
from ledger.worker import schedule, slots
from ledger.worker.poller import poll
from ledger.worker.schedule import Chore, Work
from ledger.worker.slots import Slots
from tests.support.ledger import draining, orders, states
from tests.support.waiting import wait_until


def test_a_process_runs_a_piece_of_work_once_at_a_time(monkeypatch):
    release, runs = threading.Event(), []
    monkeypatch.setitem(schedule.WORK, "waiting", Work(lambda: [1, 2], lambda pk, _: (runs.append(pk), release.wait())))
    with closing(Slots()) as workers:
        workers.start([("waiting", 1)])
        assert workers.due(["waiting"]) == [("waiting", 2)]
        release.set()
        wait_until(lambda: len(workers.due(["waiting"])) == 2)
    assert runs == [1]


@pytest.mark.usefixtures("transactional_db")
def test_the_poller_delivers_with_no_beat_or_broker(destination, submit):
    with closing(Slots()) as workers:
        poller = threading.Thread(target=poll, args=[workers])
        poller.start()
        submit(destination(), orders(5))
        wait_until(lambda: states() == {"succeeded": 5})
        workers.stopping.set()
        poller.join()
    assert not workers.started
    assert [heartbeat.name for heartbeat in Heartbeat.objects.all() if heartbeat.alive] == [Heartbeat.WORKER]


@pytest.mark.usefixtures("transactional_db")
def test_backlogs_take_turns_when_there_are_more_than_slots(destination, submit, sandbox, monkeypatch):
    monkeypatch.setattr(slots, "SLOTS", 1)
    monkeypatch.setattr(slots, "CROWDED_TURN", 0.1)
    monkeypatch.setattr(slots, "LONGEST_TURN", 3600)  # So that only the crowd can end the slow one's turn.
    submit(destination("slow", rate=20), orders(5000))
    quick = destination("quick")
    with draining():
        wait_until(lambda: sandbox.accepted("slow"))
        submit(quick, orders(5))
        wait_until(lambda: states(destination=quick) == {"succeeded": 5})
    assert states()["pending"] > 4000


def broken(*_):
    raise KeyError("broken")


@pytest.mark.parametrize(
    ("table", "line"),
    [("WORK", Work(broken, broken)), ("WORK", Work(lambda: [1], broken)), ("CHORES", Chore(0, broken))],
    ids=["due", "run", "chore"],
)
def test_an_error_stops_nothing_else_and_is_logged_once(destination, submit, drain, monkeypatch, caplog, table, line):
    monkeypatch.setitem(getattr(schedule, table), "break", line)
    submit(destination(backoff=0.2), orders(3, n0=marker("retryable")))
    with pytest.raises(Problem, match=r"break.* failed: KeyError"):
        drain()
    assert states() == {"succeeded": 3}
    assert len(caplog.records) == 1
