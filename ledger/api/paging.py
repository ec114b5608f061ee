"""Keyset paging for the API's lists."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from django.db.models import QuerySet
from ninja import Field, Schema

from ledger.db.keyset import DAMAGED, following
from ledger.errors import Problem
from ledger.reach import EVERYWHERE, Reach

T = TypeVar("T")


class Paging(Schema):
    """The query parameters of a list."""

    cursor: str = Field("", description="The previous page's `next`.")
    limit: int = Field(100, ge=1, le=1000)


class ByDestination(Paging):
    destination: str = ""


class Page(Schema, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The cursor of the next page, or null on the last.")


def page(
    rows: QuerySet[Any, Any] | list[QuerySet[Any, Any]],
    order: Sequence[str],
    query: Paging,
    show: Callable[[list[Any]], list[Any]] = list,
    within: Reach = EVERYWHERE,
) -> dict[str, Any]:
    """One page of `rows`, in the shape of `Page`. `show` makes its items, and may stop early to keep it small."""
    cursor = _place(query.cursor, list[str]) if query.cursor else None
    return _page(following(rows, order, cursor, query.limit + 1, within), order, query, show)


def page_of_numbered(load: Callable[[int, int], list[Any]], number: str, query: Paging) -> dict[str, Any]:
    """Like `page`, for rows that their attribute `number` counts from 0. `load` takes the first and how many."""
    (after,) = _place(query.cursor, tuple[int]) if query.cursor else (-1,)
    return _page(load(after + 1, query.limit + 1), [number], query, list)


def _place(cursor: str, shape: Any) -> Any:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=shape, strict=False)
    except ValueError:
        raise Problem(DAMAGED) from None


def _page(
    found: list[Any], order: Sequence[str], query: Paging, show: Callable[[list[Any]], list[Any]]
) -> dict[str, Any]:
    items = show(found[: query.limit])
    if len(items) == len(found):
        return {"items": items, "next": None}
    place = [str(getattr(found[len(items) - 1], name.lstrip("-"))) for name in order]
    return {"items": items, "next": urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")}
