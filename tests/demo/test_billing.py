import pytest

from ledger import consumer
from ledger.demo.billing import Billing
from ledger.demo.shop import Shop
from ledger.maintenance.verify import verify
from ledger.models import Tally
from ledger.roles import SYSTEM

pytestmark = pytest.mark.once


def test_the_consumer_completes_most_invoices_and_fails_a_few(live_server, sandbox, drain, monkeypatch):
    monkeypatch.setattr(consumer.log, "disabled", False)
    monkeypatch.setitem(consumer.process.__kwdefaults__, "timeout", 60)
    billing = Billing(sandbox, Shop(), SYSTEM, live_server.url)
    drain()
    billing.consume()
    assert Tally.totals(Tally.CONSUMER) == {"completed": 42, "failed": 3}
    assert sandbox.remaining("invoices") == [] and verify() == []
