"""Reading and exporting who did what."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from django.db.models import F, QuerySet

from ledger.db import sets
from ledger.models import Activity
from ledger.queries import downloads
from ledger.queries.masking import Reader
from ledger.transitions import verbs

COLUMNS = ("at", "person", "kind", "summary", "reason", "destination", "event_id", "action")
STEP = 2000


class _Found(msgspec.Struct, array_like=True):
    name: str


def with_names(lines: QuerySet[Activity]) -> QuerySet[Activity]:
    """Adds the destination's name and the event ID that each line refers to."""
    return lines.annotate(destination_name=F("destination__name"), event_id=F("record__event_id"))


def every(column: Literal["actor", "verb"]) -> list[str]:
    """The column's distinct values. This is a skip scan: one step through its index for each value."""
    query = f"""FROM (WITH RECURSIVE found (name) AS (
        SELECT MIN({column}) FROM ledger_activity
        UNION ALL SELECT (SELECT MIN({column}) FROM ledger_activity WHERE {column} > name) FROM found
        WHERE name IS NOT NULL
    ) SELECT name FROM found WHERE name IS NOT NULL) AS names"""
    return sorted((found.name for found in sets.select(_Found, query)), key=str.casefold)


def export(lines: QuerySet[Activity], form: str, reader: Reader) -> Iterator[bytes]:
    """Streams lines, oldest first."""
    steps = ([_cells(reader.mask(line)) for line in step] for step in _steps(with_names(lines)))
    return downloads.stream(form, COLUMNS, steps)


def _cells(line: Any) -> tuple[object, ...]:
    about = line.destination_name, line.event_id, line.action_id
    return line.at, line.actor, verbs.in_words(line.verb), line.summary, line.reason, *about


def _steps(lines: QuerySet[Activity]) -> Iterator[list[Activity]]:
    rest = ordered = lines.order_by("at", "id")
    while step := list(rest[:STEP]):
        yield step
        rest = ordered.filter(at__gte=step[-1].at).exclude(at=step[-1].at, id__lte=step[-1].pk)
