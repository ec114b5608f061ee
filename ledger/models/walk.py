"""Goes through any number of records in flat memory."""

from collections.abc import Iterator

from django.db.models import QuerySet

from ledger.models.record import Record

STEP_ROWS, STEP_BYTES = 2000, 8 * 2**20


def by_size(records: QuerySet[Record]) -> Iterator[list[int]]:
    """Their IDs in rising order, in steps whose payloads are small enough to read at once."""
    after = 0
    while found := list(records.filter(id__gt=after).order_by("id").values_list("id", "size")[:STEP_ROWS]):
        step, total = list[int](), 0
        for after, size in found:
            if step and total + size > STEP_BYTES:
                yield step
                step, total = [], 0
            step.append(after)
            total += size
        yield step
