"""What the search box finds over all history. Each look-up reads one stretch of an index."""

import re
from dataclasses import dataclass

from django.db.models import QuerySet

from ledger.errors import Problem
from ledger.models import Batch, Record
from ledger.queries.masking import Reader

MOST = 20  # Of each kind.
LONGEST = 1000
LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Found:
    records: list[Record]
    more_records: bool
    batches: list[Batch]
    more_batches: bool


def search(text: str, reader: Reader) -> Found:
    """Records by the start of their event ID or reference, whole matches first; batches by number or request ID."""
    if len(text) > LONGEST:
        raise Problem(f"Search for at most {LONGEST:,} characters.")
    if not text:
        return Found([], False, [], False)
    records = Record.objects.select_related("destination")
    by_id, by_reference = _starting(records, "event_id", text), _starting(records, "reference", text)
    ranked = sorted(dict.fromkeys(by_id + by_reference), key=lambda each: text not in (each.event_id, each.reference))
    # A request ID is the provider's text, and finding one would confirm a viewer's guess at it.
    batches = list(Batch.objects.filter(request_id=text)[: MOST + 1]) if reader.sees_all else []
    if number := re.fullmatch(r"(?:batch\s*)?#?([0-9]{1,18})", text, re.IGNORECASE):
        batches = list(dict.fromkeys([*Batch.objects.filter(pk=number[1]), *batches]))
    return Found(ranked[:MOST], len(ranked) > MOST, batches[:MOST], len(batches) > MOST)


def _starting(records: QuerySet[Record], column: str, text: str) -> list[Record]:
    between = {f"{column}__gte": text, f"{column}__lte": text + LAST_CHARACTER}
    return list(records.filter(**between).order_by(column)[: MOST + 1])
