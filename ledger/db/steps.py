"""Goes through any number of records in flat memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from django.db.models import QuerySet

STEP_ROWS, STEP_BYTES = 2000, 8 * 2**20

T = TypeVar("T")


def in_steps(things: Iterable[T], size_of: Callable[[T], int], rows: int = 0) -> Iterator[list[T]]:
    """Each step ends at so many rows, or once it holds STEP_BYTES."""
    step, size, rows = list[T](), 0, rows or STEP_ROWS
    for thing in things:
        step.append(thing)
        size += size_of(thing)
        if len(step) >= rows or size >= STEP_BYTES:
            yield step
            step, size = [], 0
    if step:
        yield step


def by_size(records: QuerySet[Any]) -> Iterator[list[int]]:
    """Their IDs, in steps whose payloads are small enough to read at once.

    They rise by the first column that `records` is ordered by, which should lead an index, and then by ID.
    """
    column = str(next(iter(records.query.order_by), "id")).lstrip("-")
    rows = records.order_by(column, "id").values_list("id", "size", column)
    found = list(rows[:STEP_ROWS])
    while found:
        step, total = list[int](), 0
        for pk, size, _ in found:
            if step and total + size > STEP_BYTES:
                yield step
                step, total = [], 0
            step.append(pk)
            total += size
        yield step
        # In two parts, so that each starts from its place in the index however many records share a value.
        pk, _, value = found[-1]
        found = list(rows.filter(**{column: value}, id__gt=pk)[:STEP_ROWS])
        found += rows.filter(**{f"{column}__gt": value})[: STEP_ROWS - len(found)]
