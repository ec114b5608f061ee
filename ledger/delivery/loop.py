"""The delivery loop of one destination: settle the replies that are ready, claim more records, send, and repeat."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from ledger.db import sets
from ledger.db.lookup import find
from ledger.delivery import circuit_breaker, high_water
from ledger.delivery.backlog import has_due_work
from ledger.delivery.claim import MOST_BYTES, claim, claim_probe
from ledger.delivery.pace import Pace
from ledger.delivery.sender import Sender
from ledger.models import Destination
from ledger.providers.base import Provider, Result, TargetError, Verdict
from ledger.transitions.sending import Call
from ledger.transitions.settling import settle

log = logging.getLogger(__name__)

POLL = 0.03
PATIENCE = 60  # Seconds for which a loop that must stop still tries to save its replies.
MOST_IDLE = 8  # Destinations whose connections stay open between runs. Hundreds would use up the file handles.

_idle: dict[int, Provider] = {}
# Each destination's pace outlives a run, so that a throttled sender does not start again at full speed.
_paces = defaultdict[tuple[int, datetime], Pace](Pace)


def deliver(destination_id: int, keep_going: Callable[[], bool], clock: Callable[[], datetime] = timezone.now) -> None:
    """Delivers until nothing is due or `keep_going` says no, and then settles the calls in flight."""
    loop = Loop(_read(destination_id), clock)
    _idle.pop(destination_id, None)
    with loop.sender:
        try:
            loop.run(keep_going)
        except (OperationalError, InterfaceError):
            loop.run(lambda: False)  # A last try at saving the replies, whose records would otherwise become unknown.
            raise
        except Exception as error:
            loop.hold_for(error)
            loop.run(lambda: False)
    _idle[destination_id] = loop.destination.provider
    for longest_idle in list(_idle)[:-MOST_IDLE]:
        if provider := _idle.pop(longest_idle, None):
            provider.close()


class Loop:
    def __init__(self, destination: Destination, clock: Callable[[], datetime]) -> None:
        self.destination, self.clock = destination, clock
        self.sender = Sender(destination.policy.concurrency, clock)
        self.pace = _paces[destination.pk, destination.created_at]
        self.answered: list[Call] = []
        self.sizes: dict[int, int] = {}  # The bytes of each batch in flight, by its ID.

    def run(self, keep_going: Callable[[], bool]) -> None:
        failing_since = None
        while True:
            for call in self.sender.collect(POLL):
                self.pace.learn(call)
                self.answered.append(call)
                del self.sizes[call.batch_id]
            going = keep_going()
            try:
                # After a failure, replies are saved by themselves: a full disk may still have room for them.
                if not self._step(going and not (failing_since and self.answered)) and not failing_since:
                    return
                failing_since = None
            except (OperationalError, InterfaceError) as error:
                if not failing_since:
                    log.warning("Waiting for the database, with %d replies to save: %s", len(self.answered), error)
                failing_since = failing_since or time.monotonic()
                connection.close()
                holding = self.answered or self.sender.in_flight
                if not going and (not holding or time.monotonic() - failing_since > PATIENCE):
                    raise
                time.sleep(0.2)

    def hold_for(self, error: Exception) -> None:
        """Holds the destination for an unexpected error, so that people see it and only probes try again."""
        why = Result(Verdict.FAULT, type(error).__name__, "Delivery failed unexpectedly. The worker's log says how.")
        with sets.guarded():
            destination = self._read("FOR NO KEY UPDATE")
            if isinstance(error, TargetError):
                why = error.result
            elif destination.hold_code != why.code:
                log.error("Delivery to %s failed unexpectedly", destination, exc_info=error)
            circuit_breaker.hold(destination, why, self.clock())
            destination.save(update_fields=circuit_breaker.FIELDS)

    def _step(self, claiming: bool) -> bool:
        """Runs one round, and returns whether there is more to do."""
        had_replies = bool(self.answered)
        # `has_due_work` only reads, so an idle or waiting loop never takes the write lock.
        due = claiming and (had_replies or has_due_work(self.destination.pk, self.clock()))
        calls = self._exchange(due) if had_replies or (due and self._room()) else []
        if due and self.destination.held_at and not self.sender.in_flight:
            calls = self._probe()
        if calls:
            high_water.advance(self.destination, calls[-1].batch_id, calls[-1].started_at)
        self.sizes |= {call.batch_id: sum(entry.size for entry in call.entries) for call in calls}
        self.sender.start(self.destination.provider, calls)
        if due and not self.sender.in_flight and not had_replies:
            time.sleep(POLL)
        return bool(due or self.sender.in_flight)

    def _room(self) -> int:
        full = sum(self.sizes.values()) >= MOST_BYTES
        return 0 if full else max(0, self.pace.limit(self.destination) - self.sender.in_flight)

    def _exchange(self, claiming: bool) -> list[Call]:
        """Settles the answered calls and, if `claiming`, claims new ones, in one transaction."""
        calls = []
        with sets.guarded():
            # The weakest lock only keeps the target from changing, so that workers on a healthy destination
            # with no order and no rate do not wait for each other.
            destination = self._read("FOR KEY SHARE")
            concerned = circuit_breaker.concerns(destination, self.answered)
            if concerned or destination.provider.contract.ordered or destination.policy.rate:
                destination = self._read("FOR NO KEY UPDATE") if sets.on_postgres() else destination
            now = self.clock()
            if self.answered:
                if concerned:
                    circuit_breaker.observe(destination, self.answered, now)
                settle(destination, self.answered, now)
            self.sender.halted = bool(destination.held_at and self.sender.in_flight > 1)
            if claiming and not destination.paused_at and not destination.held_at and (room := self._room()):
                if high_water.is_behind(destination):
                    circuit_breaker.hold_for_restore(self._read("FOR NO KEY UPDATE"), now)
                else:
                    calls = claim(destination, room, now, MOST_BYTES - sum(self.sizes.values()))
        self.answered = []
        return calls

    def _probe(self) -> list[Call]:
        """Tests a held destination with a read-only call, where that is permitted, and then claims a single record."""
        with sets.guarded():
            destination, now = self._read("FOR NO KEY UPDATE"), self.clock()
            if destination.paused_at or not destination.probe_at or destination.probe_at > now:
                return []
            if high_water.is_behind(destination):
                circuit_breaker.hold_for_restore(destination, now)
                return []
            circuit_breaker.schedule_probe(destination, now)
            destination.save(update_fields=circuit_breaker.FIELDS)
        destination.provider.close()  # A new client picks up credentials that someone has put right.
        try:
            destination.provider.inspect()
            trouble = None
        except TargetError as error:
            trouble = None if error.forbidden else error.result
        with sets.guarded():
            destination, now = self._read("FOR NO KEY UPDATE"), self.clock()
            if destination.paused_at or not destination.probe_at:
                return []
            calls = [] if trouble else claim_probe(destination, now)
            if trouble:
                circuit_breaker.hold(destination, trouble, now)
            elif not calls:
                circuit_breaker.release(destination, now)  # Nothing is waiting. The next record goes alone.
            destination.save(update_fields=circuit_breaker.FIELDS)
        self.sender.halted = False
        return calls

    def _read(self, lock: str) -> Destination:
        self.destination = _read(self.destination.pk, lock)
        return self.destination


def _read(destination_id: int, lock: str = "") -> Destination:
    if not (found := find(Destination, lock, id=destination_id)):
        raise Destination.DoesNotExist
    return found
