"""A snapshot: reads the whole ledger as it stood at one moment, while writers go on."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from ledger.db import sets


@contextmanager
def snapshot() -> Iterator[None]:
    if connection.in_atomic_block:
        yield
        return
    # Not `atomic`, which on SQLite would take the write lock.
    sets.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if sets.on_postgres() else "BEGIN DEFERRED")
    try:
        yield
    finally:
        sets.execute("ROLLBACK")
