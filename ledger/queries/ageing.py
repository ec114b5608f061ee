"""How long open failures and pending records have been waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import msgspec
from django.db.models import Q

from ledger.db import sets
from ledger.models import Destination
from ledger.models.tally import AGE_LENGTHS, minute_of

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
    edge: int  # A bucket's index, or _DEADLINE.
    older: int  # The open failures that first failed at the edge or before.
    failed: datetime | None
    due: datetime | None
    waiting: datetime | None


_DEADLINE = -1
_OWN = "FROM ledger_record WHERE destination_id = e.id"
# The whole days before the edge, the whole hours of its day and the whole minutes of its hour are in the tallies.
_TALLIED = " + ".join(
    f"""(SELECT CAST(COALESCE(SUM(count), 0) AS bigint) FROM ledger_tally
    WHERE kind = 'age' AND subject = {length} AND destination_id = e.id
        AND label >= substr(e.minute, 1, {coarser}) AND label < substr(e.minute, 1, {length}))"""
    for coarser, length in pairwise((0, *AGE_LENGTHS))
)
_REST = f"(SELECT COUNT(*) {_OWN} AND is_open AND first_failed_at >= e.minute_start AND first_failed_at <= e.at)"
_OLDEST = {
    # Planner hint: BETWEEN in place of `=`, with destination_id in the ORDER BY, picks `record_open_destination`.
    # PostgreSQL would otherwise walk every destination's failures in time order to find this one's first.
    "failed": """first_failed_at FROM ledger_record WHERE destination_id BETWEEN e.id AND e.id AND is_open
        ORDER BY destination_id, first_failed_at""",
    "due": f"due_at {_OWN} AND state = 'pending' AND due_at <= %s ORDER BY due_at",
    "waiting": f"updated_at {_OWN} AND state = 'pending' AND place = 'waiting' ORDER BY position",
}


def by_destination(destinations: Sequence[Destination], now: datetime) -> dict[int, Ageing]:
    """Each destination's ageing, from one statement.

    The statement counts only the failures of the minute in which a bucket's edge or a deadline falls.
    """
    if not destinations:
        return {}
    now = now.astimezone(UTC)
    deadlines = [value for each in destinations for value in _edge(each.pk, overdue_at(each, now))]
    edges = [value for index, bucket in enumerate(BUCKETS) for value in _edge(index, now - bucket.least)]
    oldest = (
        f"CASE WHEN edge = {_DEADLINE} THEN (SELECT {sql} LIMIT 1) END AS {name}" for name, sql in _OLDEST.items()
    )
    rows = sets.select(
        _Row,
        f"""FROM (
            WITH deadlines (id, minute, minute_start, at) AS ({_values(len(destinations))}),
                edges (edge, minute, minute_start, at) AS ({_values(len(BUCKETS))})
            SELECT id, edge, {_TALLIED} + {_REST} AS older, {", ".join(oldest)} FROM (
                SELECT id, {_DEADLINE} AS edge, minute, minute_start, at FROM deadlines
                UNION ALL SELECT deadlines.id, edges.* FROM deadlines, edges
            ) AS e
        ) AS found""",
        [*deadlines, *edges, now],
    )
    older, found = {(row.id, row.edge): row.older for row in rows}, {}
    for row in rows:
        if row.edge == _DEADLINE:
            buckets = {each: older[row.id, n] - older.get((row.id, n + 1), 0) for n, each in enumerate(BUCKETS)}
            pending = [time for time in (row.due, row.waiting) if time]
            found[row.id] = Ageing(buckets, row.older, row.failed, min(pending, default=None))
    return found


def _edge(key: int, time: datetime) -> tuple[object, ...]:
    return key, minute_of(time), time.replace(second=0, microsecond=0), time


def _values(edges: int) -> str:
    return "VALUES " + ", ".join(["(%s, %s, %s, %s)"] * edges)


def total(parts: Iterable[Ageing]) -> Ageing:
    each = list(parts)
    return Ageing(
        {bucket: sum(part.buckets[bucket] for part in each) for bucket in BUCKETS},
        sum(part.overdue for part in each),
        min((part.oldest_failure for part in each if part.oldest_failure), default=None),
        min((part.oldest_pending for part in each if part.oldest_pending), default=None),
    )
