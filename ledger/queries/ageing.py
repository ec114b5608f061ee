"""How long open failures and pending records have been waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from django.db.models import Q

from ledger.db import sets
from ledger.models import Destination

CENTURY = timedelta(days=36500)


class Bucket(NamedTuple):
    key: str  # As the `age` filter names it.
    label: str
    least: timedelta
    most: timedelta

    def condition(self, now: datetime) -> Q:
        return Q(first_failed_at__gt=now - self.most, first_failed_at__lte=now - self.least)


BUCKETS = (
    Bucket("0-1h", "Under 1 h", -CENTURY, timedelta(hours=1)),  # Another machine's clock may be ahead.
    Bucket("1-4h", "1–4 h", timedelta(hours=1), timedelta(hours=4)),
    Bucket("4-24h", "4–24 h", timedelta(hours=4), timedelta(days=1)),
    Bucket("1-7d", "1–7 d", timedelta(days=1), timedelta(days=7)),
    Bucket("7d-", "Over 7 d", timedelta(days=7), CENTURY),
)


@dataclass(frozen=True)
class Ageing:
    buckets: dict[Bucket, int]  # Open failures.
    overdue: int
    oldest_failure: datetime | None
    oldest_pending: datetime | None

    @property
    def open(self) -> int:
        return sum(self.buckets.values())


def overdue_at(destination: Destination, now: datetime) -> datetime:
    """The cut-off time: an open failure is overdue if it first failed at this time or before."""
    return now - timedelta(seconds=min(destination.policy.deadline, CENTURY.total_seconds() - 1))


def overdue(destinations: Iterable[Destination], now: datetime) -> Q:
    """The condition that an open failure is past its destination's deadline."""
    by_time: dict[datetime, list[int]] = {}
    for destination in destinations:
        by_time.setdefault(overdue_at(destination, now), []).append(destination.pk)
    each = [Q(destination__in=ids, first_failed_at__lte=time) for time, ids in by_time.items()]
    return Q(*each, _connector=Q.OR) if each else Q(pk__in=[])


class _Row(msgspec.Struct, array_like=True):
    id: int
    counts: str
    late: int
    failed: datetime | None
    due: datetime | None
    waiting: datetime | None


def by_destination(destinations: Sequence[Destination], now: datetime) -> dict[int, Ageing]:
    """Each destination's ageing, from one statement.

    The statement reads each open failure's index entry about once, and nothing of the finished records.
    """
    if not destinations:
        return {}
    now = now.astimezone(UTC)
    params: list[object] = [now - edge for bucket in BUCKETS for edge in (bucket.most, bucket.least)]
    params += [now]
    # The overdue count reuses the buckets wholly past the deadline, so only part of one more needs counting.
    past: dict[int, list[Bucket]] = {}
    for destination in destinations:
        limit = overdue_at(destination, now)
        past[destination.pk] = [bucket for bucket in BUCKETS if now - bucket.least <= limit]
        params += [destination.pk, now - min((bucket.least for bucket in past[destination.pk]), default=CENTURY), limit]

    own = "FROM ledger_record WHERE destination_id = d.column1"
    count = f"(SELECT COUNT(*) {own} AND is_open AND first_failed_at > {{}} AND first_failed_at <= {{}})"
    counts = " || ' ' || ".join([count.format("%s", "%s")] * len(BUCKETS))
    # Planner hint: BETWEEN in place of `=`, with destination_id in the ORDER BY, picks `record_open_destination`.
    # PostgreSQL would otherwise walk every destination's failures in time order to find this one's first.
    rows = sets.select(
        _Row,
        f"""FROM (SELECT d.column1 AS id, {counts} AS counts, {count.format("d.column2", "d.column3")} AS late,
        (SELECT first_failed_at FROM ledger_record WHERE destination_id BETWEEN d.column1 AND d.column1 AND is_open
            ORDER BY destination_id, first_failed_at LIMIT 1) AS failed,
        (SELECT due_at {own} AND state = 'pending' AND due_at <= %s ORDER BY due_at LIMIT 1) AS due,
        (SELECT updated_at {own} AND state = 'pending' AND place = 'waiting' ORDER BY position LIMIT 1) AS waiting
        FROM (VALUES {", ".join(["(%s, %s, %s)"] * len(destinations))}) AS d) AS found""",
        params,
    )
    found = {}
    for row in rows:
        buckets = dict(zip(BUCKETS, map(int, row.counts.split()), strict=True))
        late = row.late + sum(buckets[bucket] for bucket in past[row.id])
        pending = [time for time in (row.due, row.waiting) if time]
        found[row.id] = Ageing(buckets, late, row.failed, min(pending, default=None))
    return found


def total(parts: Iterable[Ageing]) -> Ageing:
    each = list(parts)
    return Ageing(
        {bucket: sum(part.buckets[bucket] for part in each) for bucket in BUCKETS},
        sum(part.overdue for part in each),
        min((part.oldest_failure for part in each if part.oldest_failure), default=None),
        min((part.oldest_pending for part in each if part.oldest_pending), default=None),
    )
