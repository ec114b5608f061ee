"""Records in, and where they stand."""

from collections import Counter
from itertools import accumulate
from typing import Literal

from django.urls import register_converter
from django.urls.converters import PathConverter
from msgspec import Struct, field
from ninja.errors import HttpError

from ledger.api import bodies
from ledger.api.endpoints import Request, at_least, endpoint
from ledger.api.lookups import destination_named, record_ids
from ledger.api.paging import USUAL_LIMIT, Cursor, Limit, Page, page
from ledger.db.steps import STEP_BYTES
from ledger.intake import files, take
from ledger.models import Record
from ledger.queries.export import Exported, describe
from ledger.queries.filters import AGES, ALL, STATES, Filters

JSON, NDJSON = "application/json", "application/x-ndjson"
BODIES = {
    JSON: {"schema": {"type": "array", "items": {"type": "object"}}, "example": [{"id": "order-1", "total": 12.5}]},
    NDJSON: {"schema": {"type": "string"}, "example": '{"id": "order-1"}\n{"id": "order-2"}\n'},
}
FILTERS = {
    "destination": "Its name.",
    "state": f"One of: {', '.join(STATES)}.",
    "import": "An import's ID.",
    "batch": "A batch's ID.",
    "cause": "A cause's ID.",
    "code": "An error code.",
    "age": f"Of an open failure. One of: {', '.join(AGES)}.",
    "overdue": "1 for open failures past their deadline.",
    "owner": "A user's name, or none.",
    "since": "A time, in ISO 8601: of the first failure for open failures, and else of coming in.",
    "until": "As `since`.",
    "q": "Text in an open failure's error or payload.",
}


class AnyText(PathConverter):
    regex = r"[\s\S]+"


register_converter(AnyText, "text")


class Answer(Struct, gc=False):
    """A new record with a code failed a check, and is invalid."""

    line: int
    result: Literal["new", "duplicate", "rejected"]
    event_id: str | None
    code: str | None
    reason: str | None


class Intake(Struct):
    """read = new + duplicates + rejected"""

    read: int
    new: int
    duplicates: int
    rejected: int
    invalid: int
    imported: int | None = field(name="import")
    results: list[Answer]


@endpoint("POST /destinations/{name}/records", ("producer", *at_least("operator")), takes=BODIES)
def submit_records(request: Request, name: str, id_field: str = "") -> Intake:
    """Take records in.

    Each element or line is one payload, kept byte for byte. The answer has a result for each, in order: a 200 does
    not mean that none was rejected. The request is safe to repeat.
    """
    destination = destination_named(name)
    if request.content_type not in BODIES:
        raise HttpError(415, f"Set Content-Type to {JSON} for an array, or {NDJSON} for one object a line.")
    rows = (files.rows_from_array if request.content_type == JSON else files.rows_from_ndjson)(bodies.read(request))
    imported, results = None, list[Answer]()
    for step in take.steps(rows):
        imported = imported or take.stream(destination, "api", request.auth.name)
        results += [
            Answer(row.line, each.result, each.event_id or None, each.code or None, each.reason or None)  # type: ignore[arg-type]
            for row, each in zip(step, take.take(imported, step, id_field), strict=True)
        ]
    counts = Counter[str]([each.result for each in results])
    new, duplicates, rejected = counts[take.NEW], counts[take.DUPLICATE], counts[take.REJECTED]
    invalid = sum(1 for each in results if each.code) - rejected
    return Intake(len(results), new, duplicates, rejected, invalid, imported.pk if imported else None, results)


@endpoint("GET /destinations/{name}/records/{text:event_id}", ("producer", *at_least("viewer")))
def get_record(request: Request, name: str, event_id: str) -> Exported:
    """One record, as an export gives it.

    The payload is its exact text, as a string. It is null for a viewer, and for a producer that did not submit it.
    """
    actor, ids = request.auth, record_ids(destination_named(name), [event_id])
    own = Record.objects.filter(pk=ids[0], imported__origin="api", imported__name=actor.name)
    return describe(ids, actor.sees_payloads or (actor.role == "producer" and own.exists()))[0]


@endpoint("GET /records", at_least("viewer"), FILTERS)
def list_records(request: Request, cursor: Cursor = "", limit: Limit = USUAL_LIMIT) -> Page[Exported]:
    """List records.

    Open failures come oldest first, and other records newest first. A page of large payloads may be short.
    """
    return records_page(Filters.parse(request.GET, request.auth, state=ALL, ignore=("cursor", "limit")), cursor, limit)


def records_page(filters: Filters, cursor: str, limit: int) -> Page[Exported]:
    payloads = filters.actor.sees_payloads

    def show(rows: list[Record]) -> list[Exported]:
        fitting = sum(total <= STEP_BYTES for total in accumulate(row.size for row in rows)) if payloads else limit
        ids = [row.id for row in rows[: max(fitting, 1)]]
        described = dict(zip(sorted(ids), describe(ids, payloads), strict=True))
        return [described[pk] for pk in ids]

    rows = filters.records().values_list("id", "size", "imported_id", "first_failed_at", named=True)
    return page(rows, filters.order, cursor, limit, show)
