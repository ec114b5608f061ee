import io

import pytest
from django.core.management import call_command

from ledger.maintenance.verify import verify
from ledger.models import Source
from ledger.sources import calls, loop


@pytest.fixture
def batchops(transactional_db, sandbox, monkeypatch):
    """Runs a command in this process and returns what it printed. Polls do not wait, and sources do not rest."""
    monkeypatch.setattr(calls, "WAIT", 0)
    monkeypatch.setattr(loop, "IDLE_REST", loop.BUSY_REST)

    def run(*arguments):
        call_command(*arguments, stdout=(printed := io.StringIO()))
        return printed.getvalue()

    yield run
    assert verify() == []
    assert sandbox.breaches() == []


@pytest.fixture
def source(batchops, sandbox):
    """`source("inbox", acknowledge="recorded")` reads the sandbox's queue of that name into `orders`."""

    def add(queue="inbox", to="orders", **settings):
        name, settings = queue.removesuffix(".fifo"), sandbox.settings("sqs", queue) | settings
        settings.pop("group_field", None)
        batchops("source", "add", name, to, *(f"{key}={value}" for key, value in settings.items()))
        return Source.objects.get(name=name)

    return add
