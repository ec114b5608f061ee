"""Keeps child processes running, and stops them without cutting their work short."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from batchops.exit_with_parent import GRACE

TICK, IDLE_TICK = 0.05, 0.25  # Seconds between looks at the children: while they start or stop, and else.
RESTART_DELAYS = (0.5, 1, 2, 4)  # Seconds before each restart in a row. When they run out, the supervisor gives up.
STEADY = 60  # Seconds of running after which a child's earlier deaths are forgotten.
ECHO = 1  # Seconds within which a second Ctrl-C counts as the first again: wrappers such as make pass signals on.


@dataclass
class Child:
    """A supervised process, which is started as `python -m ARGUMENTS`."""

    name: str
    arguments: Sequence[str]
    pass_fds: Sequence[int] = ()
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    start_at: float = field(default=0, init=False)
    deaths: int = field(default=0, init=False)

    def start(self) -> None:
        # The children run this very code, whether it is installed or only checked out.
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent.parent)]))
        self.start_at = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "batchops.exit_with_parent", *self.arguments],
            env=os.environ | {"PYTHONPATH": path},
            stdin=subprocess.PIPE,
            pass_fds=self.pass_fds,
            start_new_session=True,  # Ctrl-C then reaches the supervisor alone.
        )

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def kill_group(self) -> None:
        """Kills what is left of the child's process group, such as gunicorn's workers."""
        if self.process:
            with self.process, suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process = None


class Supervisor:
    def __init__(self, children: Sequence[Child], say: Callable[[str], None]) -> None:
        self.children, self._say = children, say
        self.stop_asked_at: float | None = None
        self.impatient = False  # A second Ctrl-C asked for an end without waiting.
        self.failure = ""

    def run(self, ready: Callable[[], bool], announce: Callable[[], None]) -> str:
        """Calls `announce` once `ready()` is true, and runs until a signal. Returns what went wrong, if anything."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it.
                signal.signal(number, self._on_signal)
        announced = False
        try:
            while self.stop_asked_at is None and not self.failure:
                for child in self.children:
                    self._tend(child)
                if not announced and (announced := ready()):
                    announce()
                time.sleep(IDLE_TICK if announced else TICK)
        finally:
            self._stop()
        return self.failure

    def say(self, text: str) -> None:
        with suppress(OSError):  # The terminal may be gone.
            self._say(text)

    def _on_signal(self, number: int, frame: object) -> None:
        if self.stop_asked_at is None:
            self.stop_asked_at = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.stop_asked_at > ECHO:
            self.impatient = True

    def _tend(self, child: Child) -> None:
        now = time.monotonic()
        if child.process is None:
            if now >= child.start_at:
                child.start()
        elif (code := child.process.poll()) is not None:
            child.kill_group()
            child.deaths = 1 if now - child.start_at > STEADY else child.deaths + 1
            how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
            if child.deaths > len(RESTART_DELAYS):
                self.failure = (
                    f"The {child.name} {how}. It has died {child.deaths} times in a row, so BatchOps stopped."
                )
            else:
                delay = RESTART_DELAYS[child.deaths - 1]
                child.start_at = now + delay
                self.say(f"The {child.name} {how}. Starting it again in {delay} s.")

    def _stop(self) -> None:
        for child in self.children:
            if child.process:
                child.process.terminate()
        self.say("Stopping once the calls in flight have finished. Another Ctrl-C stops at once.")
        deadline = time.monotonic() + GRACE
        while (busy := [child for child in self.children if child.running]) and not self.impatient:
            if time.monotonic() > deadline:
                break
            time.sleep(TICK)
        for child in self.children:
            child.kill_group()
        if busy and not self.failure:
            self.failure = f"The {busy[0].name} was cut short. Any calls that were in flight will become unknown."
