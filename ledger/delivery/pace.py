"""Congestion control: how many calls one process may have out to one destination, and how large they may be."""

from datetime import datetime, timedelta
from math import log

from ledger.delivery.blame import verdicts_of
from ledger.delivery.claim import MOST_RECORDS
from ledger.delivery.rests import pushback
from ledger.models import Destination
from ledger.providers.base import Contract, Verdict
from ledger.providers.checks import is_no_news
from ledger.transitions.sending import Call
from ledger.transitions.settling import PARTS, results_of

QUICK_MS = 1000
REST = timedelta(seconds=5)  # A longer gap between two turns is a rest.
FADE = 31 / 32  # What each call leaves of the weight of those before it.


class Pace:
    """A window of calls that shrinks on throttling and widens on success."""

    def __init__(self) -> None:
        self.window = float("inf")
        self.quick = False
        self.cold = True  # No call has been answered since a rest. One goes first, in case the destination has broken.
        self.cut_short_at: datetime | None = None  # When its last turn ended, if that was with work left.
        self.carried = self.refused = 0.0  # Of late, bisection aside: records sent, and calls refused whole.
        self.in_quick_call = 0  # How many records the destination has shown that it can take within QUICK_MS.

    def begin_turn(self, now: datetime) -> None:
        self.cold |= not (self.cut_short_at and abs(now - self.cut_short_at) < REST)
        self.cut_short_at, self.in_quick_call = None, 0 if self.cold else self.in_quick_call

    def limit(self, destination: Destination) -> int:
        """How many batches may be claimed and not yet settled."""
        policy = destination.policy
        self.window = min(self.window, 2 * policy.concurrency)
        if self.cold:
            return 1
        # A second set of batches keeps the senders busy during a transaction. It is not claimed behind slow calls,
        # where its leases would run out, or under a rate, where its sends would bunch up.
        return int(self.window if self.quick and not policy.rate else min(self.window, policy.concurrency))

    def call_size(self, contract: Contract) -> int:
        size = max(contract.first_entries, self.in_quick_call) if contract.first_entries else MOST_RECORDS
        if self.refused <= 1:
            return size
        # So few records that about one call in PARTS is refused, and a number that splits evenly if it is.
        return min(size, int(PARTS ** max(0, round(log(self.carried / self.refused, PARTS)) - 1)))

    def learn(self, call: Call) -> None:
        first = results_of(call)[0]
        if is_no_news(first):
            return
        self.quick, self.cold = (call.duration_ms or 0) < QUICK_MS, False
        if not (call.rows[0].batch_limit or call.probe):
            refused = bool(call.reply and call.reply.failure) and first.verdict in (Verdict.REFUSED, Verdict.FAULT)
            self.carried, self.refused = self.carried * FADE + len(call.rows), self.refused * FADE + refused
        at_its_speed = len(call.rows) * QUICK_MS // (call.duration_ms or 1)
        worked = Verdict.SUCCEEDED in verdicts_of(call)
        if not self.quick:
            self.in_quick_call = min(self.in_quick_call, at_its_speed)
        elif worked:
            self.in_quick_call = max(self.in_quick_call, at_its_speed)
        if first.verdict is Verdict.UNSENT or pushback(call):
            self.window = max(1, self.window * 0.7)
        elif worked:
            self.window += 0.25
