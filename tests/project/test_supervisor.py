"""The supervisor in a process of its own, over children that do what each test needs."""

import signal
import sys
from functools import partial

import pytest

from batchops import supervisor
from tests.support.installation import ROOT
from tests.support.processes import Process, still_running
from tests.support.waiting import wait_until

SUPERVISE = """
import signal, sys
from batchops import supervisor
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may be running under nohup.
supervisor.RESTART_DELAYS, supervisor.ECHO = (0.01, 0.02), 0
children = [supervisor.Child(name, [name]) for name in sys.argv[1:]]
sys.exit(supervisor.Supervisor(children, print).run(lambda: False, print) or 0)
"""
CHILDREN = {
    "steady": "import time; print('steady is up'); time.sleep(600)",
    "dying": "raise SystemExit(3)",
    "stubborn": "import signal, time; signal.signal(15, signal.SIG_IGN); print('stubborn is up'); time.sleep(600)",
}


@pytest.fixture
def supervise(tmp_path):
    started = []

    def start(*names):
        for name in names:
            (tmp_path / f"{name}.py").write_text(CHILDREN[name])
        environment = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "PYTHONUNBUFFERED": "1"}
        started.append(Process([sys.executable, "-c", SUPERVISE, *names], tmp_path / "log", env=environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def test_a_child_that_keeps_dying_stops_everything_with_exit_1(supervise):
    process = supervise("steady", "dying")

    assert process.wait() == 1
    assert process.log.count("The dying ended with exit code 3. Starting it again") == 2
    assert "It has died 3 times in a row" in process.log


def test_closing_the_terminal_stops_the_children(supervise):
    process = supervise("steady")
    process.wait_until(lambda: "is up" in process.log)
    children = process.descendants()

    assert process.stop(signal.SIGHUP) == 0
    assert not still_running(children)


@pytest.mark.parametrize(
    ("echo", "second", "impatient"),
    [(0, signal.SIGINT, True), (3600, signal.SIGINT, False), (0, signal.SIGTERM, False)],
    ids=["later Ctrl-C", "Ctrl-C passed on by a wrapper", "later SIGTERM"],
)
def test_only_a_later_ctrl_c_ends_the_waiting(monkeypatch, request, echo, second, impatient):
    monkeypatch.setattr(supervisor, "ECHO", echo)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        request.addfinalizer(partial(signal.signal, number, signal.getsignal(number)))
    running = supervisor.Supervisor([], print)

    running.run(lambda: True, lambda: [signal.raise_signal(number) for number in (signal.SIGINT, second)])

    assert running.impatient == impatient


def test_a_second_ctrl_c_cuts_a_child_short(supervise):
    process = supervise("stubborn")
    process.wait_until(lambda: "is up" in process.log)
    children = process.descendants()
    process.signal_group(signal.SIGINT)
    process.wait_until(lambda: "Stopping" in process.log)
    assert still_running(children)

    assert process.stop(signal.SIGINT) == 1
    assert "The stubborn was cut short" in process.log
    wait_until(lambda: not still_running(children))
