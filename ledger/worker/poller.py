"""The poller: a worker's thread that looks for due work and starts it. It needs neither beat nor the broker."""

import time

from django.db import connection

from ledger.models import Heartbeat
from ledger.worker.outages import outlasting_outages
from ledger.worker.schedule import WORK
from ledger.worker.slots import Slots

TICK = 0.15  # Seconds.
BUSY_FOR = 5  # Seconds for which a kind of work that has just been found is looked for at every tick.


def poll(slots: Slots) -> None:
    """Returns once `slots` is stopping."""
    next_look, busy_until = dict.fromkeys(WORK, 0.0), dict.fromkeys(WORK, 0.0)
    next_heartbeat = 0.0
    while not slots.stopping.wait(TICK):
        now = time.monotonic()
        names = [name for name in WORK if now >= next_look[name] or now < busy_until[name]]
        next_look |= {name: now + WORK[name].look_every for name in names}
        with outlasting_outages(fresh=False):
            if now >= next_heartbeat:
                next_heartbeat = now + Heartbeat.EVERY
                Heartbeat.record(Heartbeat.WORKER)
            slots.start(slots.due(names))
        busy_until |= {name: now + BUSY_FOR for name, _ in slots.started.copy()}
    connection.close()
