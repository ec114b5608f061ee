"""Turns rows into items, a page at a time."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from django.db.models import QuerySet
from ninja import Query

from ledger.db.keyset import DAMAGED, beyond
from ledger.errors import Problem

S = TypeVar("S", bound=msgspec.Struct)
T = TypeVar("T")

Cursor = Annotated[str, Query(description="The previous page's `next`.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
USUAL_LIMIT = 100


class Page(msgspec.Struct, Generic[T]):
    items: list[T]
    next: str | None  # The cursor of the next page. Null on the last.


def page(
    rows: QuerySet[Any, Any],
    order: Sequence[str],
    cursor: str,
    limit: int,
    show: Callable[[list[Any]], list[T]],
) -> Page[T]:
    """`show` turns rows into items. It may stop early, to keep a page small."""
    if cursor:
        try:
            place = msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=list[str])
        except ValueError:
            raise Problem(DAMAGED) from None
        rows = rows.filter(beyond(rows.model, order, place))
    found = list(rows.order_by(*order)[: limit + 1])
    items = show(found[:limit])
    if len(items) == len(found):
        return Page(items, None)
    place = [str(getattr(found[len(items) - 1], name.lstrip("-"))) for name in order]
    return Page(items, urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("="))


def shaped(shape: type[S], row: object, **given: object) -> S:
    """Takes each field from the attribute of the same name. The database's empty text is the API's null."""
    values = (given[name] if name in given else getattr(row, name) for name in shape.__struct_fields__)
    return shape(*[None if value == "" else value for value in values])
