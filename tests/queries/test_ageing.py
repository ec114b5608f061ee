import random
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from ledger.models import Record, Tally
from ledger.queries import ageing
from ledger.transitions import verbs
from tests.support.bench import Bench

NEEDS_TOTAL = '{"required": ["total"]}'
HOURS = [-0.1, 0, 0.5, 1, 2, 4, 5, 24, 100, 168, 9000]


@pytest.mark.parametrize("deadline", [0.25, 2, 4, 168, 8000])
def test_counts_agree_with_the_filters_that_list_them(destination, submit, deadline):
    now = timezone.now()
    busy, idle = destination(schema=NEEDS_TOTAL, deadline=deadline * 3600), destination("idle")
    for hours in HOURS:
        submit(busy, [{"id": str(hours)}], now=now - timedelta(hours=hours))
    found = ageing.by_destination([busy, idle], now)
    ages, failures = found[busy.pk], Record.objects.filter(is_open=True)

    assert list(ages.buckets.values()) == [3, 2, 2, 2, 2]
    assert ages.buckets == {bucket: failures.filter(bucket.condition(now)).count() for bucket in ageing.BUCKETS}
    assert ages.overdue == sum(hours >= deadline for hours in HOURS)
    assert ages.overdue == failures.filter(ageing.overdue([busy, idle], now)).count()
    assert (ages.oldest_failure, ages.oldest_pending) == (now - timedelta(hours=9000), None)
    assert found[idle.pk].open == 0 and ageing.total(found.values()) == ages


@pytest.mark.parametrize("settings", [{}, {"fifo": True, "group_field": "id"}])
def test_new_records_do_not_hide_an_old_pending_one(destination, submit, settings):
    now, orders = timezone.now(), destination(**settings)
    submit(orders, [{"id": "old"}], now=now - timedelta(hours=3))
    submit(orders, [{"id": "new"}], now=now)
    assert ageing.by_destination([orders], now)[orders.pk].oldest_pending == now - timedelta(hours=3)


@pytest.mark.parametrize("now", ["2030-01-01T00:00:00", "2030-03-01T01:00:00.5", "2030-06-30T23:59:59.999999"])
def test_counts_are_exact_beside_every_edge(db, now):
    now, chance, bench = datetime.fromisoformat(now).replace(tzinfo=UTC), random.Random(1), Bench(deadline=5000)
    edges = [bucket.least for bucket in ageing.BUCKETS[1:]] + [timedelta(seconds=5000)]
    for number in range(40):
        bench.now = now - edges[number % 5] + timedelta(seconds=chance.choice([-1, 1]) * (number // 5) ** 5 / 4)
        bench.add(str(number))
        bench.send("permanent")
        if number % 7 == 0:
            bench.act(verbs.DISCARD, str(number))
            Tally.fold()
    ages, failures = (
        ageing.by_destination([bench.destination], now)[bench.destination.pk],
        Record.objects.filter(is_open=True),
    )
    assert ages.buckets == {bucket: failures.filter(bucket.condition(now)).count() for bucket in ageing.BUCKETS}
    assert ages.overdue == failures.filter(ageing.overdue([bench.destination], now)).count()
    assert ages.open == 34


def test_closed_failures_leave_no_tallies_of_age(db):
    bench = Bench()
    bench.add("a")
    bench.send("permanent")
    Tally.fold()
    assert Tally.objects.filter(kind=Tally.AGE).count() == 3
    bench.act(verbs.DISCARD, "a")
    Tally.fold()
    assert not Tally.objects.filter(kind=Tally.AGE).exists()
