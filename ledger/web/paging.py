"""Keyset paging: a late page costs what the first does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

from ledger.db.keyset import DAMAGED, following
from ledger.errors import Problem
from ledger.reach import EVERYWHERE, Reach

M = TypeVar("M", bound=Model)
T = TypeVar("T")

SIZE = 50


@dataclass
class Page(Generic[M]):
    rows: list[M]
    first_url: str = ""
    previous_url: str = ""
    next_url: str = ""

    def __iter__(self) -> Iterator[M]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def paginate(
    request: HttpRequest,
    rows: QuerySet[M] | list[QuerySet[M]],
    order: Sequence[str] = ("-id",),
    size: int = SIZE,
    within: Reach = EVERYWHERE,
    besides: Q | None = None,
) -> Page[M]:
    """The page that `after` or `before` in the URL names. `order` has no nulls, and its last column breaks ties."""
    return _page(request, window(request, rows, order, size, within, besides), order, size)


def paginate_numbered(request: HttpRequest, load: Callable[[int, int], list[M]], number: str, size: int) -> Page[M]:
    """Like `paginate`, for rows that their attribute `number` counts from 0. `load` takes the first and how many."""
    backwards, cursor = _cursor(request)
    try:
        (place,) = map(int, cursor or ["-1"])
    except ValueError:
        raise Problem(DAMAGED) from None
    found = load(place - size - 1, size + 1)[::-1] if backwards else load(place + 1, size + 1)
    return _page(request, found, [number], size)


def _page(request: HttpRequest, found: list[M], order: Sequence[str], size: int) -> Page[M]:
    backwards, cursor = _cursor(request)
    more, found = len(found) > size, found[:size]
    if backwards:
        found.reverse()

    query = request.GET.copy()
    query.pop("after", None)
    query.pop("before", None)

    def url(direction: str, row: M) -> str:
        moved = query.copy()
        moved.setlist(direction, [str(getattr(row, name.lstrip("-"))) for name in order])
        return f"{request.path}?{moved.urlencode()}"

    page = Page(found)
    if cursor and (more or not backwards or not found):
        page.first_url = f"{request.path}?{query.urlencode()}".rstrip("?")
        page.previous_url = url("before", found[0]) if found else ""
    if found and (more or backwards):
        page.next_url = url("after", found[-1])
    return page


def window(
    request: HttpRequest,
    rows: QuerySet[Any, T] | list[QuerySet[Any, T]],
    order: Sequence[str] = ("-id",),
    size: int = SIZE,
    within: Reach = EVERYWHERE,
    besides: Q | None = None,
) -> list[T]:
    """The page's rows and one more, nearest to the cursor first."""
    backwards, cursor = _cursor(request)
    if backwards:
        order = [name[1:] if name.startswith("-") else f"-{name}" for name in order]
        rows = rows[::-1] if isinstance(rows, list) else rows
    return following(rows, order, cursor or None, size + 1, within, besides)


def _cursor(request: HttpRequest) -> tuple[bool, list[str]]:
    backwards = "before" in request.GET
    return backwards, request.GET.getlist("before" if backwards else "after")
