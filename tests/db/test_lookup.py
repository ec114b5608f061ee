from django.db import connection
from django.forms import model_to_dict
from django.test.utils import CaptureQueriesContext

from ledger.db.lookup import find
from ledger.intake.take import stream
from ledger.models import Destination, Import


def test_a_row_is_found_as_the_orm_reads_it(destination):
    orders = destination(max_attempts=3)
    imported = stream(orders, "api", "shop")
    key = {"destination": orders.pk, "origin": "api", "name": "shop", "day": imported.day}
    for found, row in ((find(Destination, name="orders"), orders), (find(Import, **key), imported)):
        row.refresh_from_db()
        assert (model_to_dict(found), found.created_at) == (model_to_dict(row), row.created_at)
    assert find(Import, **key | {"name": "till"}) is None


def test_each_call_reads_the_row_afresh_in_one_query(destination):
    destination()
    assert find(Destination, name="orders").paused_by == ""
    Destination.objects.update(paused_by="ann")
    with CaptureQueriesContext(connection) as queries:
        assert find(Destination, name="orders").paused_by == "ann"
    assert len(queries) == 1
