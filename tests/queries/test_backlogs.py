"""The list of succeeded records steps over backlogs, and still has every record."""

import html
import re

import pytest
from django.db import connection

from ledger.maintenance import erasure, retention
from ledger.models import Record
from ledger.queries import backlogs
from ledger.queries.filters import Filters
from ledger.roles import SYSTEM
from ledger.transitions import restoring, verbs
from tests.support.bench import Bench


@pytest.fixture(autouse=True)
def small_backlogs(monkeypatch):
    monkeypatch.setattr(backlogs, "LARGE", 5)


def with_backlog(name="orders", sent=10, waiting=10, days_ago=0):
    bench = Bench(name=name)
    bench.wait(-86400 * days_ago)
    bench.add(*(f"{name}-{number}" for number in range(sent + waiting)))
    for _ in range(sent // 10):
        bench.send("succeeded")
    return bench


def listed(**more):
    stretches = Filters.parse({"state": "succeeded", **more}, SYSTEM).stretches()
    return [record.pk for stretch in stretches for record in stretch]


def succeeded(**where):
    found = Record.objects.filter(state="succeeded", **where).order_by("-imported", "-id")
    return list(found.values_list("id", flat=True))


def test_pages_lead_through_every_record_and_back(client_as):
    for name, sent, waiting in [("a", 40, 10), ("b", 20, 0), ("c", 0, 10), ("d", 30, 10), ("e", 30, 10)]:
        bench = with_backlog(name, sent, waiting)
    client = client_as("viewer")

    def walk(query, direction):
        while True:
            page = client.get(f"/failures/{query}").text
            yield query, list(dict.fromkeys(map(int, re.findall(r'href="/records/(\d+)/', page))))
            if not (link := re.search(rf'href="/failures/(\?[^"]*{direction}=[^"]*)"', page)):
                return
            query = html.unescape(link[1])

    pages = list(walk("?state=succeeded", "after"))
    assert [pk for _, ids in pages for pk in ids] == succeeded()
    assert [ids for _, ids in walk(pages[-1][0], "before")] == [ids for _, ids in reversed(pages)]
    own = succeeded(destination=bench.destination)
    assert listed(destination="e") == listed(**{"import": bench["e-0"].imported_id}) == own


def test_it_has_a_record_that_succeeded_with_no_attempt(db):
    bench = with_backlog()
    restoring.doubt([bench["orders-17"].pk], SYSTEM)
    bench.act(verbs.ARRIVED, "orders-17")
    assert listed() == succeeded() and len(listed()) == 11


def test_it_has_a_record_that_was_erased(transactional_db):
    with_backlog()
    erasure.erase(erasure.find("event_id", "orders-9", None, SYSTEM), SYSTEM, "Asked to.")
    assert listed() == succeeded() and len(listed()) == 10


def test_it_has_records_that_were_pruned(db):
    with_backlog(days_ago=3)
    retention.set_days(1, SYSTEM)
    retention.prune()
    assert listed() == succeeded(pruned=True) and len(listed()) == 10


@pytest.mark.once
@pytest.mark.skipif(connection.vendor != "sqlite", reason="It counts SQLite's steps.")
def test_a_longer_backlog_costs_no_more(db):
    def steps():
        counted = []
        connection.connection.set_progress_handler(lambda: counted.append(1), 10)
        assert len(listed()) == 10
        connection.connection.set_progress_handler(None, 0)
        return len(counted)

    bench = with_backlog()
    short = steps()
    bench.add(*map(str, range(3000)))
    assert steps() < 1.5 * short
