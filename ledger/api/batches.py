"""The endpoints for batches, which are requests to providers, and for their entries."""

from datetime import datetime
from typing import Any

from django.db.models import F, QuerySet
from ninja import Field, Query, Schema

from ledger import models
from ledger.api.lookups import numbered
from ledger.api.paging import ByDestination, Page, Paging, page, page_of_numbered
from ledger.api.responses import OptionalText
from ledger.api.routing import Request, Router, Token, at_least

router = Router(tags=["Batches"])


class Batch(Schema):
    """Once it is settled, submitted = succeeded + failed + unknown."""

    id: int
    destination: str = Field(validation_alias="destination_name")
    operation: str
    started_at: datetime
    settled_at: datetime | None
    duration_ms: int | None
    request_id: OptionalText
    http_status: int | None
    error_code: OptionalText
    error_message: OptionalText
    unread_reply: OptionalText = Field(description="The start of a reply that left records unknown.")
    submitted: int
    succeeded: int
    failed: int
    unknown: int
    unresolved: int
    closed: bool


class Entry(Schema):
    entry_id: int
    event_id: str = Field(validation_alias="record.event_id")
    attempt: int = Field(validation_alias="number")
    revision: int
    outcome: OptionalText
    code: OptionalText
    message: OptionalText
    message_id: OptionalText
    resolution: OptionalText


@router.get("/batches", auth=Token(*at_least("viewer")), response=Page[Batch])
def list_batches(request: Request, query: Query[ByDestination]) -> dict[str, Any]:
    """List batches, newest first."""
    within = models.Destination.narrow(request.reader.reach, query.destination)
    return _masked(request, page(_batches(), ["-id"], query, within=within))


@router.get("/batches/{id}", auth=Token(*at_least("viewer")), response=Batch)
def get_batch(request: Request, id: int) -> models.Batch:
    """One batch."""
    return request.reader.mask(numbered(request.reader.reach.of(_batches()), id))


@router.get("/batches/{id}/entries", auth=Token(*at_least("viewer")), response=Page[Entry])
def list_entries(request: Request, id: int, query: Query[Paging]) -> dict[str, Any]:
    """Each record's outcome in a batch."""
    batch = numbered(request.reader.reach.of(_batches()), id)
    if not batch.settled_at:
        return page_of_numbered(batch.attempts_under_way, "entry_id", query)
    return _masked(request, page(batch.attempts.select_related("record"), ["entry_id"], query))


def _masked(request: Request, found: dict[str, Any]) -> dict[str, Any]:
    return found | {"items": [request.reader.mask(row) for row in found["items"]]}


def _batches() -> QuerySet[models.Batch]:
    return models.Batch.objects.annotate(destination_name=F("destination__name"))
