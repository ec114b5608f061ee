"""SQLite's one write lock, shared fairly."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.db import sets

LONGEST_GAP = 0.05  # Seconds.


@contextmanager
def yielding_lock() -> Iterator[None]:
    """Wraps one write of a long loop, and pauses after it. Other writers poll for the lock, so they need gaps."""
    began = time.monotonic()
    yield
    if not sets.on_postgres():
        time.sleep(min(time.monotonic() - began, LONGEST_GAP))
