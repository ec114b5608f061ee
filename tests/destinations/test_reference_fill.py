import pytest

from ledger.destinations import manage, reference_fill
from ledger.maintenance import retention
from ledger.maintenance.verify import verify
from ledger.models import Record, ReferenceFill
from ledger.roles import SYSTEM
from ledger.transitions.references import values_at
from tests.support.bench import Bench, payload


def references():
    return list(Record.objects.order_by("id").values_list("reference", flat=True))


@pytest.mark.parametrize(
    ("document", "path", "values"),
    [
        ({"Customer ID ": " C-1 "}, "customer_id", ["C-1"]),
        ({"Customer": "C-2", "customer": "C-1"}, "customer", ["C-1", "C-2"]),
        ({"Buyer": {"ID": 7}, "buyer.id": 8}, "buyer.id", ["8", "7"]),
        ({"lines": [{"sku": "a"}, {"sku": "b"}]}, "lines.sku", ["a", "b"]),
        ({"lines": [{"sku": "a"}, {"sku": "b"}]}, "lines.1.sku", ["b"]),
        ({"customer": {"id": 1}, "other": "C-1"}, "customer", []),
        ({"customer": [True, None, " "]}, "customer", []),
    ],
)
def test_a_field_is_found_as_people_spell_it(document, path, values):
    assert values_at(document, path) == values


def test_setting_or_changing_the_field_fills_it_in_and_changes_nothing_else(destination, submit):
    orders = destination()
    submit(orders, [{"id": "a", "Customer": "C-1 ", "order": 7}, {"id": "b", "order": 8}])
    submit(destination("other"), [{"id": "c", "customer": "C-3"}])
    before = list(Record.objects.order_by("id").values_list("version", "updated_at"))
    orders = manage.change(orders, {"reference_field": "customer"}, SYSTEM)
    assert references() == ["C-1", None, None]
    manage.change(orders, {"reference_field": "order"}, SYSTEM)
    assert references() == ["7", "8", None]
    assert list(Record.objects.order_by("id").values_list("version", "updated_at")) == before
    assert (ReferenceFill.objects.count(), verify()) == (0, [])


@pytest.fixture
def unfilled(transactional_db):
    """Five records that came in before the field was set, by a process that then died."""
    bench = Bench()
    bench.take(*(payload(str(n), customer=n) for n in range(5)))
    bench.send("succeeded")
    bench.destination.settings |= {"reference_field": "customer"}
    bench.destination.save()
    reference_fill.begin(bench.destination)
    return bench


def test_a_worker_goes_on_from_the_last_step(unfilled, monkeypatch, drain):
    monkeypatch.setattr(reference_fill, "STEP_ROWS", 2)
    reference_fill.fill_all(iter([True, False]).__next__)
    assert references() == ["0", "1", None, None, None]
    drain()
    assert references() == list("01234")
    assert not ReferenceFill.objects.exists()


def test_retention_reads_a_reference_before_it_drops_the_payload(unfilled):
    retention.set_days(1, SYSTEM)
    unfilled.wait(2 * 86_400)
    retention.step(unfilled.now)
    assert (Record.objects.filter(pruned=True).count(), references()) == (5, list("01234"))
