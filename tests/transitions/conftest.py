import pytest

from ledger.maintenance.verify import verify
from tests.support.bench import Bench


@pytest.fixture
def make(db):
    """Makes benches, and checks after the test that the ledger balances."""
    yield Bench
    assert verify() == []


@pytest.fixture
def bench(make):
    """A standard queue that holds the record "a"."""
    bench = make(max_attempts=2, receipts=True)
    bench.add("a")
    return bench


@pytest.fixture
def fifo(make):
    """A FIFO queue whose one group holds "a", "b" and "c"."""
    bench = make(fifo=True, name="ordered")
    bench.add("a", "b", "c")
    return bench
