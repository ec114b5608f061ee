"""Congestion control: how many calls one process may have out to one destination."""

import time

from ledger.delivery.circuit_breaker import UNCLEAR_CALLS
from ledger.models import Destination
from ledger.providers.base import Verdict
from ledger.providers.checks import WITHDRAWN
from ledger.transitions.retry import LONGEST_RETRY_AFTER
from ledger.transitions.sending import Call
from ledger.transitions.settling import results_of

QUICK_MS = 1000
LONGEST_REST = 5


class Pace:
    """A window of calls that shrinks on throttling and widens on success. Below one call, the sender rests."""

    def __init__(self) -> None:
        self.window = float("inf")
        self.quick = False
        self.rest = self.rest_until = 0.0

    def limit(self, destination: Destination) -> int:
        """How many batches may be claimed and not yet settled."""
        policy = destination.policy
        if destination.held_at or destination.unclear_calls >= UNCLEAR_CALLS:
            self.window = 1
        self.window = min(self.window, 2 * policy.concurrency)
        if time.monotonic() < self.rest_until:
            return 0
        # A second set of batches keeps the senders busy during a transaction. It is not claimed behind slow calls,
        # where its leases would run out, or under a rate, where its sends would bunch up.
        return int(self.window if self.quick and not policy.rate else min(self.window, policy.concurrency))

    def learn(self, call: Call) -> None:
        results = results_of(call)
        if results[0] is WITHDRAWN:
            return
        verdicts = [result.verdict for result in results]
        self.quick = (call.duration_ms or 0) < QUICK_MS
        if 2 * (verdicts.count(Verdict.THROTTLED) + verdicts.count(Verdict.UNSENT)) > len(verdicts):
            self._slow_down(call.reply.retry_after if call.reply else 0)
        elif Verdict.SUCCEEDED in verdicts:
            self.window, self.rest = self.window + 0.25, 0

    def _slow_down(self, retry_after: float) -> None:
        now = time.monotonic()
        if self.window <= 1 and now >= self.rest_until:
            self.rest = min(max(2 * self.rest, 0.05), LONGEST_REST)
        self.window = max(1, self.window * 0.7)
        self.rest_until = max(self.rest_until, now + max(self.rest, min(retry_after, LONGEST_RETRY_AFTER)))
