"""The Celery tasks that run the background work. A message only wakes a worker: the work is in the database."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from celery import shared_task, signals
from django.db import InterfaceError, OperationalError, connection

from ledger.models import Heartbeat
from ledger.worker.schedule import CHORES
from ledger.worker.slots import Slots

log = logging.getLogger(__name__)

LOOK_EVERY = 0.15
HEARTBEAT_EVERY = 5
STALE_AFTER = 5  # Seconds, after which a waiting message is dropped: beat has sent a newer one.

slots = Slots()


@shared_task(name="batchops.look")
def look() -> None:
    with _database():
        for piece in slots.due():
            work.apply_async(piece, expires=STALE_AFTER, retry=False)


@shared_task(name="batchops.work")
def work(name: str, pk: int) -> None:
    with _database():
        slots.work(name, pk)


@shared_task(name="batchops.chore")
def chore(name: str) -> None:
    with _database():
        slots.chore(name)


@shared_task(name="batchops.heartbeat")
def heartbeat() -> None:
    with _database():
        Heartbeat.record(Heartbeat.WORKER)


def beat_schedule() -> dict[str, dict[str, Any]]:
    entries = [
        (look, (), LOOK_EVERY),
        (heartbeat, (), HEARTBEAT_EVERY),
        *((chore, (n,), c.every) for n, c in CHORES.items()),
    ]
    long_ago = datetime.fromtimestamp(0, UTC)  # So that each runs as soon as beat starts.
    return {
        " ".join((task.name, *args)): {
            "task": task.name,
            "args": args,
            "schedule": every,
            "last_run_at": long_ago,
            "options": {"expires": max(every, STALE_AFTER), "retry": False},
        }
        for task, args, every in entries
    }


@signals.before_task_publish.connect(sender="batchops.heartbeat")
def beat_is_alive(**_: Any) -> None:
    """Records beat's heartbeat, from beat itself, so that the Overview can tell a dead beat from dead workers."""
    with _database():
        Heartbeat.record(Heartbeat.BEAT)


@signals.worker_shutting_down.connect
def finish_calls_in_flight(**_: Any) -> None:
    slots.stopping.set()


_complained_at = 0.0


@contextmanager
def _database() -> Iterator[None]:
    """Swallows the errors of an unreachable database. Beat goes on sending tasks, so it logs one every 10 seconds."""
    global _complained_at
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        connection.close()
        if time.monotonic() - _complained_at > 10:
            _complained_at = time.monotonic()
            log.warning("The database cannot be used: %s", error)
