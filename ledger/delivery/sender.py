"""Makes calls on a pool of threads that touch no database."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from ledger.delivery.circuit_breaker import WITHDRAWN
from ledger.providers.base import Provider, Reply, Result, Verdict
from ledger.transitions.sending import Call

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, concurrency: int, clock: Callable[[], datetime]) -> None:
        self.concurrency, self.clock = concurrency, clock
        self.pool = ThreadPoolExecutor(concurrency, "send")
        self.halted = False  # Calls that have not started are then withdrawn.
        self.in_flight = 0
        self._answered = deque[Call]()
        self._enough = threading.Event()

    def start(self, provider: Provider, calls: Sequence[Call]) -> None:
        self.in_flight += len(calls)
        for call in calls:
            self.pool.submit(self._send, provider, call)

    def collect(self, wait: float) -> list[Call]:
        """Waits a little for many replies, as a transaction costs much the same for them as for one."""
        self._enough.clear()
        if not self._has_enough():
            self._enough.wait(wait)
        calls = [self._answered.popleft() for _ in range(len(self._answered))]
        self.in_flight -= len(calls)
        return calls

    def _has_enough(self) -> bool:
        return len(self._answered) >= min(self.in_flight, self.concurrency)

    def _send(self, provider: Provider, call: Call) -> None:
        began = time.monotonic()
        try:
            late = self.halted or self.clock() > call.send_by
            call.reply = Reply(failure=WITHDRAWN) if late else provider.send(call.entries)
            if call.reply.results:  # Part of the call may be stored, so it must not be split or made again whole.
                call.reply.failure = None
            if not call.reply.failure and len(call.reply.results) != len(call.entries):
                raise ValueError("The provider gave the wrong number of results.")
        except Exception as error:
            log.exception("Batch %s failed unexpectedly", call.batch_id)
            call.reply = Reply(failure=Result(Verdict.UNKNOWN, type(error).__name__, "The call failed unexpectedly."))
        call.duration_ms, call.entries = round((time.monotonic() - began) * 1000), []
        self._answered.append(call)
        if self._has_enough():
            self._enough.set()
