"""The process's one event loop, on a thread of its own, and the ways onto it and off it.

It starts on first use, and afresh after a fork. Code that runs on it must not block: `off_loop` is for what might.
"""

import asyncio
import atexit
import os
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Runner:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.turns = defaultdict[object, asyncio.Lock](asyncio.Lock)
        self.closers: list[Callable[[], Awaitable[None]]] = []
        threading.Thread(target=self._run, name="transport", daemon=True).start()

    def _run(self) -> None:
        # This frame never ends, even in a forked child, and holds the connection pool through `closers`. So a child
        # never finalises the pool, which would close connections under its parent.
        self.loop.run_forever()


_runners: dict[int, _Runner] = {}  # By process ID.
_starting = defaultdict[int, threading.Lock](threading.Lock)


def _runner() -> _Runner:
    if (pid := os.getpid()) not in _runners:
        with _starting[pid]:
            if pid not in _runners:
                _runners[pid] = _Runner()
    return _runners[pid]


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the loop, from any other thread, and waits for it."""
    return asyncio.run_coroutine_threadsafe(coroutine, _runner().loop).result()


def at_exit(close: Callable[[], Awaitable[None]]) -> None:
    _runner().closers.append(close)


@atexit.register
def _close() -> None:
    async def close(runner: _Runner) -> None:
        for closer in runner.closers:
            with suppress(TimeoutError):
                await asyncio.wait_for(closer(), 1)

    if runner := _runners.get(os.getpid()):
        run(close(runner))


async def off_loop(work: Callable[[], T], queue: object) -> T:
    """Does blocking work on a thread, after any other work of the same `queue`.

    The thread is no pool's, so work that hangs holds up only its own queue, and not the process's exit.
    """
    done = Future[T]()

    def attempt() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    async with _runner().turns[queue]:
        threading.Thread(target=attempt, name="transport-helper", daemon=True).start()
        return await asyncio.wrap_future(done)


class Shared(Generic[T]):
    """Work that is done once for all who ask while it is under way, and goes on if they stop waiting."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._work = work
        self._task: asyncio.Task[T] | None = None

    def start(self) -> asyncio.Task[T]:
        if not self._task or self._task.done() or self._task.get_loop() is not asyncio.get_running_loop():
            self._task = asyncio.create_task(self._work())
            self._task.add_done_callback(asyncio.Task.exception)  # Or asyncio logs a failure that nobody waited for.
        return self._task

    async def result(self, by: float) -> T:
        """Raises TimeoutError at the monotonic time `by`."""
        async with asyncio.timeout_at(by):
            return await asyncio.shield(self.start())


class Lanes(Generic[T]):
    """Runs one thread's jobs on the loop, in order and `width` at a time.

    A lane takes one job after another, and each thread wakes the other once for many jobs.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.in_flight = 0  # Started, and not yet collected.
        self._waiting = deque[Callable[[], Awaitable[T]]]()
        self._done = deque[T]()
        self._errors: list[Exception] = []
        self._lanes: set[asyncio.Task[Any] | None] = set()
        self._wanted = 0
        self._enough = threading.Event()

    def start(self, jobs: Sequence[Callable[[], Awaitable[T]]]) -> None:
        if jobs:
            self.in_flight += len(jobs)
            self._waiting += jobs
            _runner().loop.call_soon_threadsafe(self._open)

    def wait(self, count: int, seconds: float | None) -> bool:
        """Whether that many jobs, or all that are in flight, have ended within the time."""
        self._wanted = min(count, self.in_flight)
        self._enough.clear()
        ends_early = self._has_enough() or self._enough.wait(seconds)
        return ends_early and (self._has_enough() or self.wait(count, seconds))  # A signal for an earlier count.

    def collect(self) -> list[T]:
        """The results so far. Raises whatever a job has raised."""
        if self._errors:
            raise self._errors[0]
        results = [self._done.popleft() for _ in range(len(self._done))]
        self.in_flight -= len(results)
        return results

    def _has_enough(self) -> bool:
        return len(self._done) + len(self._errors) >= self._wanted

    def _open(self) -> None:
        for _ in range(min(len(self._waiting), self.width - len(self._lanes))):
            self._lanes.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        while self._waiting:
            try:
                self._done.append(await self._waiting.popleft()())
            except Exception as error:
                self._errors.append(error)
            if self._has_enough() and not self._enough.is_set():
                self._enough.set()
        self._lanes.remove(asyncio.current_task())
