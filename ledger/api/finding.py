"""What a path names, and lists a page at a time."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from django.db.models import Model, QuerySet
from ninja import Query
from ninja.errors import HttpError

from ledger.errors import Problem
from ledger.models import Destination, Record
from ledger.models.keyset import DAMAGED, beyond
from ledger.text import UNSTORABLE, storable

M = TypeVar("M", bound=Model)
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


def numbered(rows: QuerySet[M], pk: int) -> M:
    if found := rows.filter(pk=pk).first():
        return found
    raise HttpError(404, f"There is no {rows.model._meta.verbose_name} {pk}.")


def destination_named(name: str) -> Destination:
    """Unlike `Destination.named`, it does not list the others to a producer."""
    if found := Destination.objects.filter(name=storable(name)).first():
        return found
    raise HttpError(404, f"There is no destination called '{storable(name, 80)}'.")


def record_ids(destination: Destination, event_ids: Sequence[str]) -> list[int]:
    storables = [event_id for event_id in event_ids if not UNSTORABLE.search(event_id)]
    found = Record.objects.filter(event_id__among=storables).values_list("destination", "event_id", "id")
    ids = {event_id: pk for owner, event_id, pk in found if owner == destination.pk}
    for event_id in event_ids:
        if event_id not in ids:
            raise HttpError(404, f"{destination} has no record with the event ID '{storable(event_id, 300)}'.")
    return [ids[event_id] for event_id in event_ids]


def shaped(shape: type[S], row: object, **given: object) -> S:
    """Takes each field from the attribute of the same name. The database's empty text is the API's null."""
    values = (given[name] if name in given else getattr(row, name) for name in shape.__struct_fields__)
    return shape(*[None if value == "" else value for value in values])
