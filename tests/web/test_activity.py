import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from ledger.models import Activity, Record
from ledger.queries import activity
from ledger.roles import Actor

NOON = datetime(2020, 5, 1, 12, tzinfo=UTC)


@pytest.fixture
def viewer(client_as, destination):
    """Sees lines 0 to 119, three to a minute, which were written out of order."""
    client, orders = client_as("viewer"), destination()
    Activity.objects.all().delete()
    Activity.objects.bulk_create(
        Activity(
            at=NOON + timedelta(minutes=n // 3),
            actor=("operator", "support")[n % 2],
            verb=("paused", "resumed", "imported")[n % 3],
            summary=str(n),
            destination=orders if n < 10 else None,
        )
        for n in [*range(60, 120), *range(60)]
    )
    return client


def shown(response):
    return [int(line.summary) for line in response.context["page"]]


def test_pages_go_through_every_line_once_newest_first(viewer):
    url, seen = "/activity/", []
    while url:
        response = viewer.get(url)
        seen += shown(response)
        url = response.context["page"].next_url
    assert seen == list(range(119, -1, -1))


@pytest.mark.parametrize(
    ("query", "lines"),
    [
        ("destination=orders&person=support", [9, 7, 5, 3, 1]),
        ("destination=orders&kind=paused", [9, 6, 3, 0]),
        ("since=2020-05-01T12:01&until=2020-05-01T12:02", [5, 4, 3]),
    ],
)
def test_filters_narrow_the_list_and_its_export(viewer, query, lines):
    assert shown(viewer.get(f"/activity/?{query}")) == lines
    exported = viewer.get(f"/activity/export/?format=jsonl&{query}").getvalue().splitlines()
    assert [int(json.loads(line)["summary"]) for line in exported] == lines[::-1]


@pytest.mark.parametrize(
    "query",
    ["person=nobody", "kind=x", "destination=x", "since=soon", "since=0001-01-01", "since=2021-01-01&until=2020-01-01"],
)
def test_a_bad_filter_is_an_error_and_never_everything(viewer, query):
    response = viewer.get(f"/activity/?{query}")
    assert (response.status_code, shown(response)) == (400, [])
    assert viewer.get(f"/activity/export/?{query}").status_code == 400


def test_an_export_is_whole_holds_no_formula_and_is_itself_listed(viewer, monkeypatch):
    monkeypatch.setattr(activity, "STEP", 7)
    Activity.log(Actor("operator", "operator"), "paused", "Paused", "=1+1")
    rows = list(csv.DictReader(io.StringIO(viewer.get("/activity/export/").getvalue().decode("utf-8-sig"))))
    assert [row["summary"] for row in rows] == [*map(str, range(120)), "Paused", "Exported the activity"]
    assert (rows[-2]["reason"], rows[-1]["person"]) == ("'=1+1", "viewer")


def test_a_line_links_to_its_record_and_its_action(viewer, submit):
    submit(Activity.objects.get(summary="0").destination, [{"id": "<a>"}])
    record = Record.objects.get()
    Activity.log(Actor("support", "support"), "correct", "Corrected", record=record, action_id=7)
    page = viewer.get("/activity/").text
    assert f'href="/records/{record.pk}/">&lt;a&gt;</a>' in page and 'href="/actions/7/"' in page
