"""Steps: any number of rows, taken a bounded number and size at a time, so that memory stays flat."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from operator import itemgetter
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import QuerySet

from ledger.db import sets

STEP_ROWS, STEP_BYTES = 2000, 8 * 2**20

T = TypeVar("T")


def in_steps(things: Iterable[T], size_of: Callable[[T], int], rows: int = 0, most_bytes: int = 0) -> Iterator[list[T]]:
    """Cuts `things` into steps of at most `rows` and `most_bytes`. A thing that is too large gets a step to itself."""
    step, total, rows, most_bytes = list[T](), 0, rows or STEP_ROWS, most_bytes or STEP_BYTES
    for thing in things:
        size = size_of(thing)
        if step and total + size > most_bytes:
            yield step
            step, total = [], 0
        step.append(thing)
        total += size
        if len(step) >= rows:
            yield step
            step, total = [], 0
    if step:
        yield step


def first_step(things: Sequence[T], size_of: Callable[[T], int], most_bytes: int = 0) -> list[T]:
    """The leading things that fit in `most_bytes`, and at least one if there are any."""
    return list(things[: max(1, bisect_right(list(accumulate(map(size_of, things))), most_bytes or STEP_BYTES))])


def keeping_cursors() -> AbstractContextManager[None]:
    """Wraps reads that use `iterator`. Behind a pooler, its cursor lasts only inside a transaction."""
    return transaction.atomic() if sets.on_postgres() and not connection.in_atomic_block else nullcontext()


def streamed(rows: "QuerySet[Any, T]", at_once: int = STEP_ROWS) -> Iterator[T]:
    """`rows.iterator()`, for a loop that only reads and may be outside a transaction."""
    with keeping_cursors():
        yield from rows.iterator(at_once)


def by_size(records: QuerySet[Any]) -> Iterator[list[int]]:
    """The IDs of `records`, in steps whose payloads are small enough to read at once.

    The IDs rise by the first column that `records` is ordered by, which should lead an index, and then by ID.
    """
    column = str(next(iter(records.query.order_by), "id")).lstrip("-")
    rows = records.order_by(column, "id").values_list("id", "size", column)
    found = list(rows[:STEP_ROWS])
    while found:
        for step in in_steps(found, itemgetter(1)):
            yield [row[0] for row in step]
        # Two queries, not an OR, so that each starts at its place in the index however many records share a value.
        pk, _, value = found[-1]
        found = list(rows.filter(**{column: value}, id__gt=pk)[:STEP_ROWS])
        found += rows.filter(**{f"{column}__gt": value})[: STEP_ROWS - len(found)]
