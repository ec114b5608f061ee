"""Records as exports and the API give them."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from django.db.models import QuerySet

from ledger.db import sets
from ledger.db.steps import by_size
from ledger.models import Activity, Event, Record
from ledger.queries import downloads
from ledger.queries.filters import Filters
from ledger.queries.masking import readable


class Exported(msgspec.Struct):
    """One record, as exports and the API give it."""

    event_id: str
    state: str
    attempts: int
    error_code: str | None
    error_message: str | None
    destination: str
    reference: str | None
    revision: int
    operation: str | None
    batch: int | None
    request_id: str | None
    entry_id: str | None
    message_id: str | None
    consumer: str | None
    duplicated: bool
    created_at: datetime
    first_failed_at: datetime | None
    payload: str | None  # None once retention or `erase` has dropped it, and for those who may not see it.


class _Selected(Exported, array_like=True, gc=False):
    pass


def describe(ids: Iterable[int], payloads: bool = True) -> list[Exported]:
    chosen, values = sets.among("r.id", ids)
    rows = sets.select(
        _Selected,
        f"""FROM (
            SELECT r.id, event_id, state, attempts, NULLIF(r.error_code, '') AS error_code,
                NULLIF(r.error_message, '') AS error_message, d.name AS destination, reference, r.revision, operation,
                r.batch_id AS batch, request_id, CAST(entry_id AS text) AS entry_id,
                NULLIF(message_id, '') AS message_id,
                NULLIF(consumer, '') AS consumer, duplicated, r.created_at, first_failed_at,
                {"payload" if payloads else "NULL"} AS payload
            FROM ledger_record r JOIN ledger_destination d ON d.id = r.destination_id
            LEFT JOIN ledger_revision v ON v.record_id = r.id AND v.number = r.revision
            LEFT JOIN ledger_attempt a ON a.record_id = r.id AND a.number = r.attempts
            LEFT JOIN ledger_batch b ON b.id = r.batch_id
            WHERE {chosen}
        ) AS described ORDER BY id""",
        [values],
    )
    for row in rows:
        row.error_message = row.error_message and readable(row.error_message, payloads, row.error_code or "")
    return [Exported(*msgspec.structs.astuple(row)) for row in rows]


def export_filtered(filters: Filters, form: str) -> Iterator[bytes]:
    """Logs who took what. Payloads go only to those who may see them."""
    downloads.check_format(form)
    payloads = filters.actor.sees_payloads
    summary = f"Exported {filters.describe()} as {form.upper()}, {'with' if payloads else 'without'} payloads"
    Activity.log(filters.actor, Event.EXPORTED, summary, destination=filters.chosen.get("destination"))
    return export(filters.records(), form, payloads)


def export(records: QuerySet[Record], form: str, payloads: bool = True) -> Iterator[bytes]:
    steps = (map(msgspec.structs.astuple, describe(step, payloads)) for step in by_size(records))
    return downloads.stream(form, Exported.__struct_fields__, steps)
