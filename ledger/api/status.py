"""The ledger as a whole, and its open failures by cause."""

from datetime import datetime
from typing import Any

from django.db.models import Sum
from django.utils import timezone
from msgspec import Struct

from ledger.api.endpoints import Request, at_least, endpoint
from ledger.api.paging import USUAL_LIMIT, Cursor, Limit, Page, page
from ledger.models import Destination, Tally
from ledger.monitoring.status import status
from ledger.queries import causes


class Cause(Struct):
    id: int
    destination: str
    code: str
    pattern: str
    note: str | None
    count: int
    states: dict[str, int]
    oldest: datetime | None
    trend: list[int]
    sample_event_id: str


@endpoint("GET /status", at_least("viewer"))
def get_status(request: Request) -> dict[str, Any]:
    """Counts by destination and state, holds and the top causes."""
    return status(request.auth.sees_payloads)


@endpoint("GET /causes", at_least("viewer"))
def list_causes(
    request: Request, destination: str = "", cursor: Cursor = "", limit: Limit = USUAL_LIMIT
) -> Page[Cause]:
    """List the causes that have open failures, newest first.

    `trend` counts the records that came under one in each of the last 24 hours.
    """
    where = {"destination": Destination.named(destination)} if destination else {}
    totals = Tally.objects.filter(kind=Tally.CAUSE, **where).values("subject").annotate(total=Sum("count"))
    rows = totals.filter(total__gt=0).values_list("subject", named=True)
    ids = page(rows, ["-subject"], cursor, limit, lambda found: [row.subject for row in found])
    found = sorted(causes.top(timezone.now(), limit, subject__in=ids.items), key=lambda each: -each.cause.pk)
    return Page([_cause(each) for each in found], ids.next)


def _cause(found: causes.Summary) -> Cause:
    cause = found.cause
    named = cause.pk, cause.destination.name, cause.code, cause.pattern, cause.note or None
    return Cause(*named, found.count, found.states, found.oldest, found.trend, found.sample.event_id)
