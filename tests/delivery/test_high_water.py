from datetime import timedelta

import pytest
from django.utils import timezone

from ledger.delivery import high_water
from ledger.destinations import manage
from ledger.maintenance.restore import restored
from ledger.models import Batch, Destination
from ledger.roles import SYSTEM
from tests.support.ledger import accepted_ids


@pytest.fixture
def sent(destination, submit, drain):
    """A destination that has sent one batch, and has one record waiting."""
    orders = destination(linger=0)
    submit(orders, [{"id": "first"}])
    drain()
    submit(orders, [{"id": "second"}])
    return orders


@pytest.mark.parametrize("ahead", [1, 0], ids=["a batch that is missing", "an ID that was given out again"])
@pytest.mark.parametrize("held", [False, True])
def test_nothing_is_sent_while_the_store_is_behind(sent, drain, submit, sandbox, ahead, held):
    high_water.advance(sent, Batch.objects.get().pk + ahead, timezone.now())
    if held:
        Destination.objects.update(held_at=timezone.now(), probe_at=timezone.now())
    assert [found.hold_code for found in drain()] == ["StoreRestored"]
    assert accepted_ids(sandbox) == ["first"]

    assert restored(SYSTEM).doubted == 1
    submit(sent, [{"id": "third"}])
    assert (drain(), accepted_ids(sandbox)) == ([], ["first", "third"])


def test_a_machine_without_the_mark_keeps_the_hold(sent, drain, sandbox, settings, monkeypatch, tmp_path):
    high_water.advance(sent, 10**6, timezone.now())
    drain()
    settings.BATCHOPS_HOME = tmp_path
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    manage.change(Destination.objects.get(), {"rate": 5}, SYSTEM)
    manage.pause(sent, SYSTEM)
    manage.resume(sent, SYSTEM)
    assert (len(drain()), accepted_ids(sandbox)) == (1, ["first"])


def test_another_installations_mark_holds_nothing(sent, drain, sandbox):
    high_water.advance(Destination(pk=sent.pk, created_at=sent.created_at - timedelta(days=1)), 10**6, timezone.now())
    assert (drain(), accepted_ids(sandbox)) == ([], ["first", "second"])
