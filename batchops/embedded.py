"""A Celery worker and beat in one process, on a broker in memory: `python -m batchops.embedded`."""

import django
from celery import beat, signals

from batchops.celery import app


def main() -> None:
    django.setup()
    scheduler = beat.EmbeddedService(app, thread=True, scheduler_cls=app.conf.beat_scheduler)
    signals.worker_ready.connect(lambda **_: scheduler.start(), weak=False)
    app.worker_main(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"])


if __name__ == "__main__":
    main()
