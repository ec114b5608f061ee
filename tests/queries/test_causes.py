from datetime import timedelta

from django.utils import timezone

from ledger.queries import causes
from ledger.roles import SYSTEM
from ledger.transitions import verbs

SCHEMA = '{"required": ["total", "country"]}'


def test_the_largest_cause_comes_first_with_its_age_trend_and_sample(destination, submit, django_assert_num_queries):
    now, orders = timezone.now(), destination(schema=SCHEMA)
    submit(orders, [{"id": "a", "total": 1}], now=now - timedelta(days=3))
    submit(orders, [{"id": "b", "country": "DE"}], now=now)
    submit(orders, [{"id": "c", "country": "DE"}], now=now - timedelta(hours=2))
    with django_assert_num_queries(5):
        large, small = causes.top(now)
    assert (large.cause.pattern, large.states) == ("total: a value is required", {"invalid": 2})
    assert (large.sample.event_id, large.oldest) == ("c", now - timedelta(hours=2))
    assert large.trend == [0] * 21 + [1, 0, 1] and (small.count, sum(small.trend)) == (1, 0)
    assert (causes.top(now, 1), causes.count()) == ([large], 2)
    assert causes.top(now, destination=destination("other")) == []


def test_a_cause_goes_with_its_last_open_failure(destination, submit):
    [taken] = submit(destination(schema=SCHEMA), [{"id": "a"}])
    verbs.act(verbs.DISCARD, {taken.record_id: None}, SYSTEM, "Not needed")
    assert (causes.top(timezone.now()), causes.count()) == ([], 0)
