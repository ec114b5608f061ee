"""The Celery tasks, by which beat has workers run the chores. A message only wakes a worker."""

from datetime import UTC, datetime
from typing import Any

from celery import shared_task

from ledger.models import Heartbeat
from ledger.worker.outages import outlasting_outages
from ledger.worker.schedule import CHORES
from ledger.worker.slots import Slots

STALE_AFTER = 5  # Seconds, after which a waiting message is dropped: beat has sent a newer one.

slots = Slots()


@shared_task(name="batchops.chore")
def chore(name: str) -> None:
    with outlasting_outages():
        slots.chore(name)


@shared_task(name="batchops.heartbeat")
def heartbeat() -> None:
    """Shows that beat's calls reach a worker, which takes beat and the broker both."""
    with outlasting_outages():
        Heartbeat.record(Heartbeat.BEAT)


def beat_schedule() -> dict[str, dict[str, Any]]:
    entries = [
        (heartbeat, (), Heartbeat.EVERY),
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
