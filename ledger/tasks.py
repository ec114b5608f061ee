"""The Celery tasks, by which beat has workers run the chores. A message only wakes a worker."""

from datetime import UTC, datetime
from typing import Any

from celery import shared_task, signals

from ledger.models import Heartbeat
from ledger.worker.outages import outlasting_outages
from ledger.worker.schedule import CHORES
from ledger.worker.slots import Slots

HEARTBEAT_EVERY = 5
STALE_AFTER = 5  # Seconds, after which a waiting message is dropped: beat has sent a newer one.

slots = Slots()


@shared_task(name="batchops.chore")
def chore(name: str) -> None:
    with outlasting_outages():
        slots.chore(name)


@shared_task(name="batchops.heartbeat")
def heartbeat() -> None:
    with outlasting_outages():
        Heartbeat.record(Heartbeat.WORKER)


def beat_schedule() -> dict[str, dict[str, Any]]:
    entries = [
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
    with outlasting_outages():
        Heartbeat.record(Heartbeat.BEAT)
