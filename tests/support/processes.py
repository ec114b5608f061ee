"""Programs in the background, each in a process group of its own."""

import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listing():
    """(pid, parent, command line) of every process that has not ended."""
    command = ["ps", "-A", "-ww", "-o", "pid=,ppid=,stat=,args="]
    rows = (line.split(None, 3) for line in subprocess.check_output(command, errors="replace").splitlines())
    return [(int(pid), int(parent), "".join(args)) for pid, parent, state, *args in rows if state[0] != "Z"]


def still_running(pids):
    return set(pids) & {pid for pid, _, _ in _listing()}


class Process:
    def __init__(self, command, log_path, **options):
        self.command = [str(part) for part in command]
        self.log_path = Path(log_path)
        with self.log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        """Standard output and standard error so far."""
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def wait_until(self, condition, timeout=60):
        """Like `wait_until`, but gives up at once, with the log, if the process ends."""

        def check():
            running, value = self.running, condition()
            if not (value or running):
                raise RuntimeError(f"{' '.join(self.command)} ended with {self.popen.returncode}:\n{self.log}")
            return value

        return wait_until(check, timeout, explain=lambda: self.log)

    def descendants(self):
        """The command line of each process below this one by its ID, parents first."""
        listing, found, parents = _listing(), {}, {self.pid}
        while children := {pid: args for pid, parent, args in listing if parent in parents}:
            found |= children
            parents = set(children)
        return found

    def send_signal(self, number):
        self.popen.send_signal(number)

    def signal_group(self, number):
        """As a terminal does for Ctrl-C."""
        if self.running:
            os.killpg(self.pid, number)

    def wait(self, timeout=60):
        try:
            return self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise TimeoutError(f"{' '.join(self.command)} did not end within {timeout} s:\n{self.log}") from None

    def stop(self, number=signal.SIGTERM, timeout=60):
        """Asks it to end, and returns its exit code."""
        self.send_signal(number)
        return self.wait(timeout)

    def kill(self):
        """Ends it and everything below it at once, as a power cut would."""
        if self.running:
            for pid in [self.pid, *self.descendants()]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.popen.wait()
