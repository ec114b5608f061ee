"""Shares one process between pieces of work, so that none starves another or the chores."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ledger.background.schedule import CHORES, WORK

Piece = tuple[str, int]

SLOTS = 12  # A worker has more threads than this, and the rest are for chores.
LONGEST_TURN = 20  # Seconds.
CROWDED_TURN = 2  # While other work waits for a slot.


class Crew:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.running: set[Piece] = set()
        self._chores: set[str] = set()
        self._crowded_at = 0.0
        self._lock = threading.Lock()

    def due(self) -> list[Piece]:
        """Work that this process is not doing yet, picked at random where there is more than it has room for."""
        pieces = [(name, pk) for name, work in WORK.items() for pk in work.due() if (name, pk) not in self.running]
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
                WORK[name].run(pk, keep_going)

    def chore(self, name: str) -> None:
        with self._alone(self._chores, name, len(CHORES)) as entered:
            if entered:
                CHORES[name].run()

    @contextmanager
    def _alone(self, among: set[Any], key: object, most: int) -> Iterator[bool]:
        with self._lock:
            if entered := key not in among and len(among) < most:
                among.add(key)
        try:
            yield entered
        finally:
            if entered:
                among.discard(key)
