"""Slots: share one process between pieces of work, so that none starves another or the chores."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import InterfaceError, OperationalError

from ledger.worker.schedule import CHORES, WORK

log = logging.getLogger(__name__)

Piece = tuple[str, int]  # A name in WORK, and the ID of the row to work on.

SLOTS = 12  # A worker has more threads than this, and the rest are for chores.
LONGEST_TURN = 20  # Seconds.
CROWDED_TURN = 2  # Seconds, while other work waits for a slot.
REST = 10  # Seconds before work that raised an error is tried again.


def title(name: str, pk: int) -> str:
    return f"The work '{name} {pk}'"


class Slots:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.running: set[Piece] = set()
        self.failures: dict[str, Exception] = {}  # The last error of each thing that failed, until it next succeeds.
        self._rest_until: dict[str, float] = {}
        self._chores: set[str] = set()
        self._crowded_at = 0.0
        self._lock = threading.Lock()

    def due(self) -> list[Piece]:
        """Work that this process is not doing yet, picked at random where there is more than it has room for."""
        found: list[Piece] = []
        for name, work in WORK.items():
            if not self._resting(what := f"Looking for work to {name}"):
                with self._contained(what):
                    found += [(name, pk) for pk in work.due()]
        pieces = [piece for piece in found if piece not in self.running and not self._resting(title(*piece))]
        room = SLOTS - len(self.running)
        if len(pieces) > room:
            self._crowded_at = time.monotonic()
        return random.sample(pieces, min(len(pieces), max(room, 1)))

    def work(self, name: str, pk: int) -> None:
        began = time.monotonic()

        def keep_going() -> bool:
            turn = CROWDED_TURN if self._crowded_at > began else LONGEST_TURN
            return not self.stopping.is_set() and time.monotonic() - began < turn

        with self._alone(self.running, (name, pk), SLOTS) as entered:
            if entered and keep_going():
                with self._contained(title(name, pk)):
                    WORK[name].run(pk, keep_going)

    def chore(self, name: str, finish: bool = False) -> None:
        with self._alone(self._chores, name, len(CHORES)) as entered:
            if entered:
                with self._contained(f"The chore '{name}'"):
                    if finish and (all_of_it := CHORES[name].finish):
                        all_of_it(lambda: not self.stopping.is_set())
                    else:
                        CHORES[name].run()

    def _resting(self, what: str) -> bool:
        return time.monotonic() < self._rest_until.get(what, 0)

    @contextmanager
    def _contained(self, what: str) -> Iterator[None]:
        """Catches an error so that it stops nothing else, and logs it once. Database outages go to the caller."""
        try:
            yield
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            if repr(error) != repr(self.failures.get(what)):
                log.exception("%s failed, and will be tried again", what)
            self.failures[what], self._rest_until[what] = error, time.monotonic() + REST
        else:
            self.failures.pop(what, None)

    @contextmanager
    def _alone(self, among: set[Any], key: object, most: int) -> Iterator[bool]:
        """Keeps `key` in `among` for the block. Yields False if it is there already, or `most` others are."""
        with self._lock:
            if entered := key not in among and len(among) < most:
                among.add(key)
        try:
            yield entered
        finally:
            if entered:
                among.discard(key)
