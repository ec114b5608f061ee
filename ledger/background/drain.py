"""Does the background work in the foreground, until nothing can move without a person."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from ledger.background.crew import SLOTS, Crew, Piece
from ledger.background.schedule import CHORES, WORK
from ledger.delivery.backlog import Waiting, waiting_destinations
from ledger.models import Action, Batch

log = logging.getLogger(__name__)

HOLD_WAIT = 30  # Seconds, and as long for a database that has gone away.
LOOK_EVERY = 0.05


def drain(
    crew: Crew | None = None, progress: Callable[[], None] = lambda: None, hold_wait: float = HOLD_WAIT
) -> list[Waiting]:
    """Returns the held or paused destinations on which work still waits."""
    crew = crew or Crew()
    with ThreadPoolExecutor(SLOTS, "work") as pool:
        try:
            _Drain(crew, pool, hold_wait).run(progress)
        finally:
            crew.stopping.set()
    return [found for found in waiting_destinations() if found.paused_at or found.held_at]


class _Drain:
    def __init__(self, crew: Crew, pool: ThreadPoolExecutor, hold_wait: float) -> None:
        self.crew, self.pool, self.hold_wait = crew, pool, hold_wait
        self.started: dict[Piece, Future[None]] = {}
        self.next_chore = {name: 0.0 for name, chore in CHORES.items() if chore.in_drain}
        self.held_since: dict[str, float] = {}
        self.began = timezone.now()

    def run(self, progress: Callable[[], None]) -> None:
        reached_at = time.monotonic()
        while not self.crew.stopping.is_set():
            try:
                self._chores(everything=False)
                # A last round of chores may set something moving, such as a group whose head was found.
                if not self._busy():
                    self._chores(everything=True)
                    if not self._busy():
                        return
                progress()
                reached_at = time.monotonic()
            except (OperationalError, InterfaceError):
                connection.close()
                if time.monotonic() - reached_at > HOLD_WAIT:
                    raise
            # With work under way, looking often only takes time from it.
            pause = time.monotonic() + 5 * LOOK_EVERY
            while not self.crew.stopping.wait(LOOK_EVERY) and self.crew.running and time.monotonic() < pause:
                pass

    def _chores(self, everything: bool) -> None:
        for name, at in self.next_chore.items():
            if everything and (finish := CHORES[name].finish):
                finish(lambda: not self.crew.stopping.is_set())
            elif everything or time.monotonic() >= at:
                self.crew.chore(name)
                self.next_chore[name] = time.monotonic() + CHORES[name].every

    def _busy(self) -> bool:
        for piece, future in list(self.started.items()):
            if future.done():
                self.started.pop(piece).result()
        due = self.crew.due()
        # Work that is due for ever only goes on while something else does, or two sources would keep each other up.
        if moving := any(not WORK[name].unfinished for name, _ in (*due, *self.started)) or self._more_to_come():
            for piece in due:
                if piece not in self.started:
                    self.started[piece] = self.pool.submit(self._work, piece)
        return moving or bool(self.started)

    def _more_to_come(self) -> bool:
        # Asked twice, as another process may settle a batch into a retry, or claim one, between the questions.
        return (
            any(work.unfinished(self.began, self.hold_wait) for work in WORK.values() if work.unfinished)
            or self._waiting()
            or Batch.objects.filter(lease_until__isnull=False).exists()
            or self._waiting()
            or self._acting()
        )

    def _acting(self) -> bool:
        """A careful action pauses between its steps. Its consumer gets as long as a held destination does."""
        stopped = any(found.paused_at or found.held_at for found in waiting_destinations())
        patience = timezone.now() - timedelta(seconds=self.hold_wait)
        running = Action.objects.filter(status=Action.Status.RUNNING)
        running = running.exclude(waits_for=Action.CONSUMER, moved_at__lt=patience)
        return (running.exclude(waits_for=Action.DESTINATION) if stopped else running).exists()

    def _waiting(self) -> bool:
        now = time.monotonic()
        waiting = [found for found in waiting_destinations() if not found.paused_at]
        self.held_since = {found.name: self.held_since.get(found.name, now) for found in waiting if found.held_at}
        return any(
            now - self.held_since.get(found.name, now) < self.hold_wait or not found.held_at for found in waiting
        )

    def _work(self, piece: Piece) -> None:
        try:
            self.crew.work(*piece)
        finally:
            connection.close()
