import pytest

from ledger import actions
from ledger.corrections import subjects
from ledger.models import Record
from ledger.roles import SYSTEM
from ledger.transitions import verbs

# Any payload without `ok` is invalid as it comes in, so these tests need no delivery.
NEEDS_OK = '{"required": ["ok"]}'


@pytest.fixture
def failed(destination, submit):
    """`failed(payloads, schema)` takes payloads in, and gives their destination."""

    def failed(payloads, schema=NEEDS_OK, **settings):
        orders = destination(schema=schema, **settings)
        submit(orders, payloads)
        return orders

    return failed


@pytest.fixture
def subject():
    return lambda event_id: next(subjects.each(Record.objects.filter(event_id=event_id)))


@pytest.fixture
def apply():
    """Carries out a previewed correction."""

    def apply(action):
        assert action.verb == verbs.CORRECT.name
        actions.run(actions.start(action, SYSTEM, careful=False).pk)

    return apply
