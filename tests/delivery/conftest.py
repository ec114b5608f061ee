import pytest

from ledger.maintenance.verify import verify


@pytest.fixture(autouse=True)
def ends_in_balance(transactional_db, sandbox):
    yield
    assert verify() == []
    assert sandbox.breaches() == []
