"""The demo's data folder, which each run starts afresh: the sandbox remembers nothing of the last one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection

from batchops import home
from ledger.errors import Problem

MARK = "demo.lock"


@contextmanager
def afresh() -> Iterator[None]:
    """Locks the folder and empties its store, unless that store is not the demo's own."""
    if "BATCHOPS_DEMO" not in os.environ:  # Set by `batchops.cli`, which points the settings away from the real store.
        raise Problem("Start the demo with `batchops demo`.")
    folder, store = settings.BATCHOPS_HOME, Path(connection.settings_dict["NAME"])
    if store.stat().st_size and not (folder / MARK).exists():
        raise Problem(f"{folder} holds a store that the demo did not make. Set BATCHOPS_HOME to another folder.")
    with home.private_file(folder, MARK).open() as mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Problem(f"A demo is already running in {folder}.") from None
        connection.close()
        for suffix in ("-wal", "-shm", ""):
            Path(f"{store}{suffix}").unlink(missing_ok=True)
        home.private_file(folder, store.name)
        yield
