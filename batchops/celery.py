"""The Celery app: `celery -A batchops worker` and `celery -A batchops beat`."""

import logging
import os
from typing import Any

from celery import Celery, beat, concurrency, signals
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "batchops.settings")

log = logging.getLogger(__name__)

THREADS = 20


class Scheduler(beat.Scheduler):  # type: ignore[misc]
    """Keeps no file: every task only looks for work, so there is nothing to remember."""

    def setup_schedule(self) -> None:
        from ledger.tasks import beat_schedule

        self.merge_inplace(beat_schedule())


def configuration() -> dict[str, Any]:
    return {
        "broker_url": settings.REDIS_URL or "memory://localhost/",
        # No message is worth putting back, and trying to while Redis is away can end the worker.
        "broker_transport_options": {"ack_emulation": False} if settings.REDIS_URL else {"polling_interval": 0.02},
        "broker_connection_max_retries": None,
        "beat_scheduler": "batchops.celery:Scheduler",
        "imports": ["ledger.tasks"],
        "task_default_queue": "batchops",
        "task_ignore_result": True,
        # Sending is done by threads anyway, and one process can then keep room for its chores.
        "worker_pool": "threads",
        "worker_concurrency": THREADS,
        "worker_prefetch_multiplier": 0,
        "worker_hijack_root_logger": False,
    }


@signals.worker_init.connect
def keep_room_for_chores(sender: Any, **_: Any) -> None:
    """With another pool or fewer threads, long work would leave none for the chores or for other destinations."""
    threads = concurrency.get_implementation("threads")
    too_few = not isinstance(sender.concurrency, int) or sender.concurrency < THREADS
    if sender.app is app and (too_few or concurrency.get_implementation(sender.pool_cls) is not threads):
        log.warning("A BatchOps worker runs %d threads, whatever its options say. For more, run more workers.", THREADS)
        sender.pool_cls, sender.concurrency = threads, THREADS


app = Celery("batchops")
app.add_defaults(configuration)
