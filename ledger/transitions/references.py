"""A record's reference: read from its payloads, and read again when they or the `reference_field` change."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from django.db.models import QuerySet

from ledger import payloads
from ledger.db import sets
from ledger.errors import Flaw
from ledger.models import Destination, OtherReference, Record, Revision
from ledger.text import storable
from ledger.transitions.causes import digest

LONGEST = 200


def values_at(document: Any, path: str) -> list[str]:
    """Each text or number at a key or dotted path, without spaces around it. Those at the exact path come first.

    A name matches as a heading does, in any case and with spaces for underscores. A list stands for all its items.
    """
    found, pending = [], [(document, path)]
    while pending:
        node, rest = pending.pop()
        step, _, after = rest.partition(".")
        if isinstance(node, list) and step.isdecimal():
            pending += [(item, after) for item in node[int(step) : int(step) + 1]]
        elif isinstance(node, list):
            pending += [(item, rest) for item in reversed(node)]
        elif isinstance(node, dict) and rest:
            wanted = {_plain(step): after, _plain(rest): ""}
            names = sorted((name for name in node if _plain(name) in wanted), key=lambda n: (n == rest, n == step))
            pending += [(node[name], wanted[_plain(name)]) for name in names]
        elif not rest and type(node) in (str, int, Decimal) and (text := str(node).strip()):
            found.append(text)
    return found


def of(document: Any, field: str) -> tuple[str | None, str | None]:
    """A new record's `reference` and `reference_from`. One with several references is left for `read`."""
    if text := payloads.text_at(document, field).strip():  # Spares nearly every record the slower search.
        return as_stored(text), field
    found = values_at(document, field)
    return as_stored(found[0]) if found else None, field if len(found) < 2 else None


def _all_in(payload: str, field: str) -> list[str]:
    with suppress(Flaw):
        return [as_stored(value) for value in values_at(payloads.parse(payload), field)]
    return []


def as_stored(reference: str) -> str:
    return storable(reference.strip(), LONGEST)


def unread(destination: Destination) -> QuerySet[Record]:
    """The records whose reference was not read from the destination's present `reference_field`."""
    return Record.objects.filter(destination=destination).exclude(reference_from=destination.policy.reference_field)


def read(ids: Iterable[int]) -> None:
    """Reads the references of locked records from all their revisions.

    It leaves `version` and `updated_at` alone, so no preview goes stale and retention does not wait longer.
    """
    fields = {each.pk: each.policy.reference_field for each in Destination.objects.all()}
    records = Record.objects.filter(id__among=list(ids), pruned=False).values_list("id", "destination")
    field_of = {pk: fields[destination] for pk, destination in records if fields[destination]}
    current, seen = dict[int, str | None](), defaultdict[int, set[str]](set)
    revisions = Revision.objects.filter(record__among=list(field_of)).order_by("record_id", "number")
    for pk, payload in revisions.values_list("record", "payload").iterator(chunk_size=100):
        found = _all_in(payload, field_of[pk])
        current[pk] = found[0] if found else None
        seen[pk].update(found)
    columns = {"reference": list(current.values()), "reference_from": [field_of[pk] for pk in current]}
    sets.update(Record, {"id": list(current)}, columns)
    OtherReference.objects.filter(record__among=list(current)).delete()
    others = {(pk, digest(each)) for pk, found in seen.items() for each in found if each != current[pk]}
    sets.insert(OtherReference, len(others), sets.transpose(("record_id", "hash"), others))


def _plain(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")
