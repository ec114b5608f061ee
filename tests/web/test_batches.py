from dataclasses import replace

import pytest

from ledger.accounts import tokens
from ledger.models import Batch
from ledger.roles import SYSTEM
from ledger.transitions import verbs
from ledger.transitions.settling import abandon_overdue
from tests.support.bench import PAST_THE_LEASE, Bench
from tests.web.reading import words


@pytest.fixture
def viewer(client_as):
    return client_as("viewer")


def listed(client, url):
    ids = []
    while url:
        page = client.get(url).context["page"]
        ids, url = ids + [batch.pk for batch in page], page.next_url
    return ids


def test_each_batch_shows_its_four_counts(orders, viewer, django_assert_num_queries):
    with django_assert_num_queries(7):
        text = words(viewer.get("/batches/"))
    assert "5 1 4 0 Closed 3 open failures" in text and "1 0 0 1 1 still unknown" in text


def test_a_batch_needs_attention_until_its_failures_and_doubts_are_gone(orders, destination, viewer, record):
    destination("other")
    mixed, doubted = record("invalid").batch_id, record("unknown").batch_id
    assert listed(viewer, "/batches/?attention=1&destination=orders") == [doubted, mixed]
    assert listed(viewer, "/batches/?attention=1&destination=other") == []

    verbs.act(verbs.RESEND, {record("unknown").pk: None}, SYSTEM, "Safe")  # Pending, so not open, but still in doubt.
    failed = [record(name).pk for name in ("invalid", "exhausted", "correcting")]
    verbs.act(verbs.DISCARD, dict.fromkeys(failed), SYSTEM, "Not needed")
    assert listed(viewer, "/batches/?attention=1") == [doubted]


def test_the_batches_that_need_attention_are_paged(destination, submit, drain, sandbox, viewer):
    sandbox.rule("permanent", contains="bad")
    submit(destination(), [{"id": n, "is": "bad" if n // 10 % 6 and n % 2 else "good"} for n in range(700)])
    drain()
    failed = list(Batch.objects.filter(failed__gt=0).order_by("-id").values_list("id", flat=True))
    assert 50 < len(failed) < Batch.objects.count()
    assert listed(viewer, "/batches/?attention=1") == failed


@pytest.mark.parametrize("query", ["attention=yes", "destination=none", "after=x", "attention=1&before=x", "a=%00"])
def test_a_bad_filter_is_an_error(viewer, query):
    assert viewer.get(f"/batches/?{query}").status_code == 400


def test_a_batch_lists_each_entry_with_what_became_of_it(orders, client_as, record, django_assert_max_num_queries):
    batch, support = record("invalid").batch, client_as("support")
    with django_assert_max_num_queries(8):
        text = words(support.get(f"/batches/{batch.pk}/"))
    assert "Submitted 5 Succeeded 1 Failed 4 Unknown 0" in text and batch.request_id in text
    assert "corrected Permanent No such country. InvalidParameterValue 1 Succeeded" in text
    assert len(support.get(f"/batches/{batch.pk}/?unsuccessful=1").context["page"]) == 4


def test_a_batch_that_is_under_way_shows_its_entries(client_as):
    bench, client = Bench(), client_as("viewer")
    bench.add("first", "second", "third")
    (call,) = bench.claim()
    assert "0 first Sending 1 Sending 1 second Sending" in words(client.get(f"/batches/{call.batch_id}/"))
    assert f"Batch #{call.batch_id}, entry 1" in words(client.get(f"/records/{bench['second'].pk}/")).replace(" ,", ",")
    assert len(client.get(f"/failures/?state=all&batch={call.batch_id}").context["page"]) == 3

    url, token = f"/api/v1/batches/{call.batch_id}/entries?limit=2", tokens.add("reader", "viewer", SYSTEM)
    first = client.get(url, headers={"Authorization": f"Bearer {token}"}).json()
    rest = client.get(f"{url}&cursor={first['next']}", headers={"Authorization": f"Bearer {token}"}).json()
    entries = [(each["event_id"], each["outcome"]) for each in first["items"] + rest["items"]]
    assert (entries, rest["next"]) == ([("first", None), ("second", None), ("third", None)], None)


def test_a_large_batch_is_paged_alike_before_and_after_it_is_settled(viewer, monkeypatch):
    bench = Bench()
    provider = bench.destination.provider
    monkeypatch.setattr(provider, "contract", replace(provider.contract, max_entries=250))
    bench.add(*(f"e{number}" for number in range(250)))
    (call,) = bench.claim()

    def walk():
        url, pages = f"/batches/{call.batch_id}/", []
        while url:
            page = viewer.get(url).context["page"]
            before = page.previous_url and viewer.get(page.previous_url).context["page"].rows[0].entry_id
            pages.append(([(each.entry_id, each.record.event_id) for each in page], before, url := page.next_url))
        return pages

    under_way = walk()
    assert [(len(rows), before) for rows, before, _ in under_way] == [(100, ""), (100, 0), (50, 100)]
    assert [row for rows, _, _ in under_way for row in rows] == [(n, f"e{n}") for n in range(250)]
    assert viewer.get(f"/batches/{call.batch_id}/?after=x").status_code == 400
    bench.wait(PAST_THE_LEASE)
    abandon_overdue(bench.now)
    assert Batch.objects.get().settled_at
    assert walk() == under_way
