"""The delivery loop of one destination: settle the replies that are ready, claim more records, send, and repeat."""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from ledger import logs
from ledger.db import sets
from ledger.db.lookup import find
from ledger.delivery import circuit_breaker, high_water, holds
from ledger.delivery.backlog import awaits_first_reply, has_due_work
from ledger.delivery.claim import MOST_BYTES, MOST_RECORDS, claim
from ledger.delivery.pace import Pace
from ledger.delivery.probes import probe
from ledger.delivery.sender import Sender
from ledger.models import Destination
from ledger.providers.base import Provider, Result, TargetError, Verdict
from ledger.transitions.sending import Call
from ledger.transitions.settling import settle

log = logs.logger(__name__)

POLL = 0.03
SHORT_WAIT = timedelta(seconds=0.25)  # A loop sits out a wait of up to this long, and leaves longer ones to the poller.
MOST_IDLE = 8  # Destinations whose connections stay open between runs. Hundreds would use up the file handles.

_idle: dict[int, Provider] = {}
# Each destination's pace outlives a run, so that a throttled sender does not start again at full speed.
_paces = defaultdict[tuple[int, datetime], Pace](Pace)
_loops: set["Loop"] = set()


def unsaved_batches() -> list[int]:
    """The batches whose replies this process holds, which can outlive their leases while the database is away."""
    return [call.batch_id for loop in _loops.copy() for call in loop.answered]


def deliver(destination_id: int, keep_going: Callable[[], bool], clock: Callable[[], datetime] = timezone.now) -> None:
    """Delivers until nothing is due or `keep_going` says no, and then settles the calls in flight."""
    loop = Loop(_read(destination_id), clock)
    _idle.pop(destination_id, None)
    _loops.add(loop)
    with loop.sender:
        try:
            loop.run(keep_going)
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            loop.hold_for(error)
            loop.run(lambda: False)
        finally:
            _loops.discard(loop)
    _idle[destination_id] = loop.destination.provider
    for longest_idle in list(_idle)[:-MOST_IDLE]:
        if provider := _idle.pop(longest_idle, None):
            provider.close()


class Loop:
    def __init__(self, destination: Destination, clock: Callable[[], datetime]) -> None:
        self.destination, self.clock = destination, clock
        self.sender = Sender(destination.policy.concurrency, clock)
        self.pace = _paces[destination.pk, destination.created_at]
        self.pace.begin_turn(clock())
        self.answered: list[Call] = []
        self.sizes: dict[int, int] = {}  # The bytes of each batch in flight, by its ID.
        self.behind = False  # The last claim took all that one may, so the next does not wait for replies.

    def run(self, keep_going: Callable[[], bool]) -> None:
        """Never ends with a reply unsaved, however long the database is away."""
        failing = False
        while True:
            for call in self.sender.collect(0 if self.behind and self._room() else POLL):
                self.answered.append(call)
                del self.sizes[call.batch_id]
            going = keep_going()
            try:
                # After a failure, replies are saved by themselves: a full disk may still have room for them.
                if not self._step(going and not (failing and self.answered)) and not failing:
                    self.pace.cut_short_at = None if going else self.clock()
                    return
                failing = False
            except (OperationalError, InterfaceError) as error:
                connection.close()
                if not (self.answered or self.sender.in_flight):
                    raise  # The worker shows the error, and finds the work again.
                if not failing:
                    log.warning("Waiting for the database, with %d replies to save: %s", len(self.answered), error)
                failing = True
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
            holds.hold(destination, why, self.clock())
            destination.save(update_fields=holds.FIELDS)

    def _step(self, claiming: bool) -> bool:
        """Runs one round, and returns whether there is more to do."""
        had_replies, self.behind = bool(self.answered), False
        # `has_due_work` only reads, so an idle or waiting loop never takes the write lock.
        due = claiming and (had_replies or has_due_work(self.destination.pk, self.clock()))
        calls = self._exchange(due) if had_replies or (due and self._room()) else []
        if due and circuit_breaker.is_suspect(self.destination) and not self.sender.in_flight:
            calls = probe(lambda: self._read("FOR NO KEY UPDATE"), self.clock)
            self.sender.halted = False
        if calls:
            high_water.advance(self.destination, calls[-1].batch_id, calls[-1].started_at)
        self.sizes |= {call.batch_id: sum(entry.size for entry in call.entries) for call in calls}
        self.behind = sum(len(call.rows) for call in calls) >= MOST_RECORDS
        self.sender.start(self.destination.provider, calls)
        more = due or (claiming and self._rest_ends_soon())
        if more and not self.sender.in_flight and not had_replies:
            time.sleep(POLL)
        return bool(more or self.sender.in_flight)

    def _rest_ends_soon(self) -> bool:
        ends = None if self.destination.stopped else self.destination.probe_at
        return bool(ends and -2 * timedelta(seconds=POLL) < ends - self.clock() < SHORT_WAIT)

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
            contract = destination.provider.contract
            concerned = circuit_breaker.concerns(destination, self.answered)
            if concerned or self.pace.cold or contract.ordered or destination.policy.rate:
                destination = self._read("FOR NO KEY UPDATE") if sets.on_postgres() else destination
            now = self.clock()
            if self.answered:
                if concerned:
                    circuit_breaker.observe(destination, self.answered, now)
                settle(destination, self.answered, now)
            for call in self.answered:
                self.pace.learn(call)
            suspect = circuit_breaker.is_suspect(destination)
            self.sender.halted = suspect and self.sender.in_flight > 1
            if claiming and not (suspect or destination.paused_at or destination.waits(now)) and (room := self._room()):
                if high_water.is_behind(destination):
                    holds.hold_for_restore(self._read("FOR NO KEY UPDATE"), now)
                elif not (self.pace.cold and awaits_first_reply(destination.pk, now)):
                    most_bytes = MOST_BYTES - sum(self.sizes.values())
                    calls = claim(destination, room, now, most_bytes, self.pace.call_size(contract))
        self.answered = []
        for call in calls:
            call.first = self.pace.cold
        return calls

    def _read(self, lock: str) -> Destination:
        self.destination = _read(self.destination.pk, lock)
        return self.destination


def _read(destination_id: int, lock: str = "") -> Destination:
    if not (found := find(Destination, lock, id=destination_id)):
        raise Destination.DoesNotExist
    return found
