"""Reading and exporting who did what."""

from collections.abc import Iterator
from typing import Literal

import msgspec
from django.db.models import Case, F, QuerySet, TextField, Value, When

from ledger.db import sets
from ledger.models import Activity, Event
from ledger.queries import downloads
from ledger.roles import Actor
from ledger.transitions import verbs

COLUMNS = {  # An export's, and where each comes from.
    "at": "at",
    "person": "actor",
    "kind": "verb",
    "summary": "summary",
    "reason": "why",
    "destination": "destination_name",
    "event_id": "event_id",
    "action": "action_id",
}
STEP = 2000


class _Found(msgspec.Struct, array_like=True):
    name: str


def readable(lines: QuerySet[Activity], actor: Actor) -> QuerySet[Activity]:
    """Adds the names that a line refers to, and `why`: its reason, where the actor may read that."""
    # The reason for a hold is the provider's own message. The summary has its code.
    quoting = [] if actor.sees_payloads else [When(verb=Event.HELD, then=Value(""))]
    return lines.annotate(
        why=Case(*quoting, default=F("reason"), output_field=TextField()),
        destination_name=F("destination__name"),
        event_id=F("record__event_id"),
    )


def every(column: Literal["actor", "verb"]) -> list[str]:
    """The column's distinct values, by one step through its index for each."""
    query = f"""FROM (WITH RECURSIVE found (name) AS (
        SELECT MIN({column}) FROM ledger_activity
        UNION ALL SELECT (SELECT MIN({column}) FROM ledger_activity WHERE {column} > name) FROM found
        WHERE name IS NOT NULL
    ) SELECT name FROM found WHERE name IS NOT NULL) AS names"""
    return sorted((found.name for found in sets.select(_Found, query)), key=str.casefold)


def export(lines: QuerySet[Activity], form: str) -> Iterator[bytes]:
    """Streams `readable` lines, oldest first."""
    return downloads.stream(form, list(COLUMNS), _steps(lines))


def _steps(lines: QuerySet[Activity]) -> Iterator[downloads.Rows]:
    rest = ordered = lines.order_by("at", "id").values_list("id", *COLUMNS.values())
    while step := list(rest[:STEP]):
        yield [(at, person, verbs.in_words(code), *more) for _, at, person, code, *more in step]
        pk, at = step[-1][:2]
        rest = ordered.filter(at__gte=at).exclude(at=at, id__lte=pk)
