"""How much room the store takes, how that grows, and giving room back."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any

from django.apps import apps
from django.db import connection
from django.utils import timezone

from ledger.db import sets
from ledger.models import Measurement, Tally

DAYS = 14


@dataclass(frozen=True)
class Day:
    """One day's growth: what was added from its measurement to the next."""

    day: date
    size: int
    grown: int
    records: int


@dataclass(frozen=True)
class Usage:
    size: int
    records: int
    daily: int | None  # Bytes, on average. None until there is a day to go by.
    days: list[Day]  # Newest first.


def tables() -> list[str]:
    return [model._meta.db_table for model in apps.get_app_config("ledger").get_models()]


def size() -> int:
    """The store's size in bytes, with its indexes."""
    if sets.on_postgres():
        query = "SELECT SUM(pg_total_relation_size(name::regclass)) FROM unnest(%s::text[]) AS name"
        return int(_row(query, tables())[0])
    return int(_row("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0])


def measure(now: datetime) -> None:
    """Records the store's size, once a day."""
    if not Measurement.objects.filter(day=timezone.localdate(now)).exists():
        Measurement.objects.bulk_create([_measurement(now)], ignore_conflicts=True)


def usage(now: datetime) -> Usage:
    latest = _measurement(now)
    series = [latest, *Measurement.objects.order_by("-day")[:DAYS]]
    days = [Day(old.day, new.size, new.size - old.size, new.records - old.records) for new, old in pairwise(series)]
    span = (now - series[-1].at) / timedelta(days=1)
    return Usage(
        latest.size, latest.records, round((latest.size - series[-1].size) / span) if span >= 1 else None, days
    )


def compact() -> bool:
    """Rewrites the store without its freed space, while writers wait. False if a reader kept SQLite's log in use."""
    if sets.on_postgres():
        sets.execute(f"VACUUM (FULL, ANALYZE) {', '.join(tables())}")
        return True
    sets.execute("VACUUM")
    return empty_log()


def empty_log() -> bool:
    """Empties SQLite's write-ahead log, which holds earlier versions of pages. False if a reader prevented it."""
    return not _row("PRAGMA wal_checkpoint(TRUNCATE)")[0]


def _measurement(now: datetime) -> Measurement:
    return Measurement(timezone.localdate(now), now, size(), Tally.totals(Tally.STATE).total())


def _row(query: str, *params: Any) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(query, params)
        return cursor.fetchone()
