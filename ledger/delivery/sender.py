"""Makes calls on a pool of threads that touch no database."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from queue import Empty, SimpleQueue

from ledger.delivery.health import WITHDRAWN
from ledger.providers.base import Provider, Reply, Result, Verdict
from ledger.transitions.sending import Call

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, concurrency: int, clock: Callable[[], datetime]) -> None:
        self.concurrency, self.clock = concurrency, clock
        self.pool = ThreadPoolExecutor(concurrency, "send")
        self.halted = False  # Calls that have not started are then withdrawn.
        self.in_flight = 0
        self._answered = SimpleQueue[Call]()

    def start(self, provider: Provider, call: Call) -> None:
        self.in_flight += 1
        self.pool.submit(self._send, provider, call)

    def collect(self, wait: float, gather: float) -> list[Call]:
        """Waits for a reply, then a little for more: a transaction costs much the same for many as for one."""
        calls: list[Call] = []
        deadline = time.monotonic() + wait
        try:
            while self.in_flight:
                enough = len(calls) >= self.concurrency
                calls.append(self._answered.get(timeout=0 if enough else max(0, deadline - time.monotonic())))
                self.in_flight -= 1
                if len(calls) == 1:
                    deadline = time.monotonic() + gather
        except Empty:
            pass
        return calls

    def _send(self, provider: Provider, call: Call) -> None:
        began = time.monotonic()
        try:
            late = self.halted or self.clock() > call.send_by
            call.reply = Reply(failure=WITHDRAWN) if late else provider.send(call.entries)
            if not call.reply.failure and len(call.reply.results) != len(call.entries):
                raise ValueError("The provider gave the wrong number of results.")
        except Exception as error:
            log.exception("Batch %s failed unexpectedly", call.batch_id)
            call.reply = Reply(failure=Result(Verdict.UNKNOWN, type(error).__name__, "The call failed unexpectedly."))
        call.duration_ms, call.entries = round((time.monotonic() - began) * 1000), []
        self._answered.put(call)
