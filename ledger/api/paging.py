"""Keyset paging for the API's lists."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from django.db.models import QuerySet
from ninja import Field, Schema

from ledger.db.keyset import DAMAGED, beyond
from ledger.errors import Problem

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
    rows: QuerySet[Any, Any], order: Sequence[str], query: Paging, show: Callable[[list[Any]], list[Any]] = list
) -> dict[str, Any]:
    """One page of `rows`, in the shape of `Page`. `show` makes its items, and may stop early to keep it small."""
    if query.cursor:
        try:
            place = msgspec.json.decode(urlsafe_b64decode(query.cursor + "=="), type=list[str])
        except ValueError:
            raise Problem(DAMAGED) from None
        rows = rows.filter(beyond(rows.model, order, place))
    found = list(rows.order_by(*order)[: query.limit + 1])
    items = show(found[: query.limit])
    if len(items) == len(found):
        return {"items": items, "next": None}
    place = [str(getattr(found[len(items) - 1], name.lstrip("-"))) for name in order]
    return {"items": items, "next": urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")}
