from datetime import timedelta

import pytest
from django.utils import timezone

from ledger.monitoring.alerts import channels, evaluate, notify
from ledger.monitoring.alerts.kinds import KINDS
from ledger.roles import SYSTEM
from tests.support.webhook import Webhook


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def channel(db):
    def add(hook, *kinds, name="On call"):
        return channels.save(None, name, hook.url, kinds or KINDS, "http://localhost:8000", SYSTEM)

    return add


@pytest.fixture
def beat(db, time_machine):
    """`beat(0, 60)` moves the clock on by each number of seconds, and then does what beat would have done."""

    def run(*steps):
        for seconds in steps:
            time_machine.move_to(timezone.now() + timedelta(seconds=seconds, milliseconds=1), tick=True)
            evaluate.look(timezone.now())
            for pk in notify.due_channels():
                notify.tell(pk)

    return run
