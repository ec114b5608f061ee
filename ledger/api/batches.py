"""Requests to providers, and their entries."""

from datetime import datetime

from django.db.models import F, QuerySet
from msgspec import Struct, field

from ledger import models
from ledger.api.endpoints import Request, at_least, endpoint
from ledger.api.lookups import numbered
from ledger.api.paging import USUAL_LIMIT, Cursor, Limit, Page, page, shaped
from ledger.queries.masking import readable
from ledger.roles import Actor


class Batch(Struct):
    """Once it is settled, submitted = succeeded + failed + unknown."""

    id: int
    destination_name: str = field(name="destination")
    operation: str
    started_at: datetime
    settled_at: datetime | None
    duration_ms: int | None
    request_id: str | None
    http_status: int | None
    error_code: str | None
    error_message: str | None
    submitted: int
    succeeded: int
    failed: int
    unknown: int
    unresolved: int
    closed: bool


class Entry(Struct):
    entry_id: int
    event_id: str
    number: int = field(name="attempt")
    revision: int
    outcome: str | None
    code: str | None
    message: str | None
    message_id: str | None
    resolution: str | None


@endpoint("GET /batches", at_least("viewer"))
def list_batches(
    request: Request, destination: str = "", cursor: Cursor = "", limit: Limit = USUAL_LIMIT
) -> Page[Batch]:
    """List batches, newest first."""
    rows = _batches().filter(destination=models.Destination.named(destination)) if destination else _batches()
    return page(rows, ["-id"], cursor, limit, lambda found: [_batch(row, request.auth) for row in found])


@endpoint("GET /batches/{id}", at_least("viewer"))
def get_batch(request: Request, id: int) -> Batch:
    """One batch."""
    return _batch(numbered(_batches(), id), request.auth)


@endpoint("GET /batches/{id}/entries", at_least("viewer"))
def list_entries(request: Request, id: int, cursor: Cursor = "", limit: Limit = USUAL_LIMIT) -> Page[Entry]:
    """Each record's outcome in a batch."""
    rows = numbered(models.Batch.objects.all(), id).attempts.annotate(event_id=F("record__event_id"))
    return page(rows, ["entry_id"], cursor, limit, lambda found: [_entry(row, request.auth) for row in found])


def _batches() -> QuerySet[models.Batch]:
    return models.Batch.objects.annotate(destination_name=F("destination__name"))


def _batch(row: models.Batch, actor: Actor) -> Batch:
    return shaped(Batch, row, error_message=readable(row.error_message, actor.sees_payloads))


def _entry(row: models.Attempt, actor: Actor) -> Entry:
    return shaped(Entry, row, message=readable(row.message, actor.sees_payloads))
