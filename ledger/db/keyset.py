"""Keyset paging, for pages and the API alike."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet

from ledger.errors import Problem

T = TypeVar("T")

DAMAGED = "This link to a page of the list is damaged. Start again from the first page."


def following(
    rows: QuerySet[Any, T] | list[QuerySet[Any, T]], order: Sequence[str], cursor: Sequence[str] | None, count: int
) -> list[T]:
    """The first `count` rows after `cursor`. `rows` may be cut into stretches, each of which follows the one before."""
    found = list[T]()
    for stretch in rows if isinstance(rows, list) else [rows]:
        if len(found) < count:
            rest = stretch if cursor is None else stretch.filter(beyond(stretch.model, order, cursor))
            found += rest.order_by(*order)[: count - len(found)]
    return found


def beyond(model: type[Model], order: Sequence[str], cursor: Sequence[str]) -> Q:
    """The condition for the rows after `cursor`, which holds a value for each column of `order`."""
    condition = Q()
    try:
        for column, text in reversed(list(zip(order, cursor, strict=True))):
            name, past = column.lstrip("-"), "lt" if column.startswith("-") else "gt"
            field: Any = model._meta.get_field(name)
            field = getattr(field, "target_field", field)
            value = field.to_python(text)
            field.run_validators(value)
            strictly = Q((f"{name}__{past}", value))
            # Planner hint: with the bound outside the OR, both databases start the index scan at the cursor.
            condition = Q((f"{name}__{past}e", value)) & (strictly | condition) if condition else strictly
    except (ValueError, ValidationError):
        raise Problem(DAMAGED) from None
    return condition
