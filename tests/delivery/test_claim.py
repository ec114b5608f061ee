import random
from datetime import timedelta
from itertools import pairwise
from types import SimpleNamespace

from django.db import transaction
from django.utils import timezone

from ledger.delivery.claim import claim, pack
from ledger.models import Batch, Destination, GroupPlace, Record
from ledger.providers.base import Contract, Entry
from ledger.transitions import sending
from ledger.transitions.settling import abandon_overdue
from tests.support.ledger import orders, states

START = timezone.now()


@transaction.atomic
def claim_at(seconds, room=100):
    calls = claim(Destination.objects.get(), room, START + timedelta(seconds=seconds))
    return [len(call.rows) for call in calls]


def test_packing_keeps_order_and_limits_and_wastes_no_call():
    draw = random.Random(1)
    for _ in range(300):
        contract = Contract("Put", draw.randint(1, 10), 100, 100, "ID")
        sizes = [draw.choice([1, 50, 100, draw.randint(1, 100)]) for _ in range(draw.randint(1, 40))]
        calls = pack([(SimpleNamespace(batch_limit=None), Entry(size, None)) for size in sizes], contract, START)
        packed = [[entry.size for entry in call.entries] for call in calls]
        assert [size for call in packed for size in call] == sizes
        assert all(sum(call) <= 100 and len(call) <= contract.max_entries for call in packed)
        for call, following in pairwise(packed):
            assert len(call) == contract.max_entries or sum(call) + following[0] > 100


def test_the_parts_of_a_split_call_keep_to_a_limit_that_has_since_shrunk():
    parts = [(SimpleNamespace(batch_limit=25, batch_id=7), Entry(1, None))] * 40
    assert [len(call.rows) for call in pack(parts, Contract("Put", 16, 100, 100, "ID"), START)] == [16, 16, 8]


def test_only_a_part_filled_batch_lingers(destination, submit):
    submit(destination(linger=1), orders(13), now=START)
    assert claim_at(0) == [10]
    assert claim_at(0.9) == []
    assert claim_at(1) == [3]


def test_no_more_is_claimed_than_there_is_room_for(destination, submit):
    submit(destination(), [{"id": n, "pad": "x" * 600_000} for n in range(6)], now=START)
    assert claim_at(1, room=2) == [1, 1]
    assert states() == {"sending": 2, "pending": 4}


def test_the_rate_is_shared_by_all_who_claim(destination, submit):
    submit(destination(rate=50, linger=0), orders(400), now=START)
    claimed = [sum(claim_at(tick / 20)) for tick in range(41)]
    assert sum(claimed) == 2 * 50 + 10  # And the first fifth of a second's worth.
    assert sum(claim_at(3600)) == 10  # Idle time is not saved up.


def test_a_rate_below_one_a_second(destination, submit):
    submit(destination(rate=0.25, linger=0), orders(9), now=START)
    assert [sum(claim_at(second)) for second in range(9)] == [1, 0, 0, 0, 1, 0, 0, 0, 1]


def test_a_batch_is_abandoned_within_twice_the_timeout_and_ten_seconds(destination, submit):
    submit(destination(timeout=3), orders(10), now=START)
    claim_at(0)
    abandon_overdue(START + timedelta(seconds=2 * 3 + 5))
    assert states() == {"sending": 10}
    abandon_overdue(START + timedelta(seconds=2 * 3 + 8))
    assert states() == {"unknown": 10}
    assert Batch.objects.values_list("error_code", "unknown", "unresolved").get() == ("Abandoned", 10, 10)


def test_a_fifo_resend_is_not_claimed_near_the_end_of_the_window(destination, submit):
    submit(destination(fifo=True, group_field="id"), orders(2), now=START)
    claim_at(0)
    abandon_overdue(START + timedelta(seconds=30))
    assert claim_at(280) == []
    assert claim_at(281) == []
    assert states() == {"unknown": 2}


def test_heads_that_a_small_claim_leaves_over_are_made_up_for_and_hold_up_no_group(destination, submit, monkeypatch):
    monkeypatch.setattr(sending, "WAKEUP_STEP", 30)
    monkeypatch.setattr(sending, "FEWEST_WAKEUPS", 5)
    submit(destination(fifo=True, group_field="id"), orders(100), now=START)
    left_over = Record.objects.filter(place=GroupPlace.HEAD, state="pending")
    assert (claim_at(0, room=1), left_over.count()) == ([10], 20)
    assert (claim_at(0, room=3), left_over.count()) == ([10, 10, 10], 0)
    assert (claim_at(0, room=1), left_over.count()) == ([10], 20)
    monkeypatch.setattr(sending, "WAKEUP_STEP", 10)
    assert (claim_at(0, room=1), left_over.count()) == ([10], 15)
