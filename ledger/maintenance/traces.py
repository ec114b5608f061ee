"""Finds a record's values where providers and people have quoted them, and masks them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from django.db import transaction

from ledger import models, payloads
from ledger.errors import Flaw
from ledger.models import Action, Destination, Record, Revision
from ledger.transitions.causes import pattern_of
from ledger.transitions.erasing import ERASED

# Every column that holds free text, other than payloads. A test fails until a new one is accounted for.
TEXTS: dict[Any, tuple[str, ...]] = {
    models.Action: ("description", "reason", "note"),
    models.ActionItem: ("skip", "note"),
    models.Activity: ("summary", "reason"),
    models.Attempt: ("message",),
    models.Batch: ("error_message",),
    models.Cause: ("pattern", "note"),
    models.Destination: ("hold_reason",),
    models.History: ("reason", "detail"),
    models.Import: ("note",),
    models.Record: ("error_message",),
    models.Rejection: ("reason",),
    models.Source: ("error", "delete_error", "extension_error"),
    models.Upload: ("name",),
}
SHORTEST_WORD, SHORTEST_NUMBER = 3, 4  # Anything shorter turns up everywhere by chance.
LONGEST = 200  # Messages are cut short, so of a longer value only the start is looked for.
NEIGHBOURS = 200
STEP = 500
# Scripts that put no spaces between words count each character as one.
_UNSPACED = r"\u0e01-\u0eff\u3040-\u9fff"
_LETTER = rf"[^\W_{_UNSPACED}]"
WORD, INSIDE_A_WORD = re.compile(rf"{_LETTER}+|[{_UNSPACED}]"), re.compile(rf"(?<={_LETTER}){_LETTER}")


class Mask:
    """Replaces whole values, in any case. It goes by first words, so that many values cost no more than a few."""

    def __init__(self, values: Iterable[str]) -> None:
        self._forms = {_lower(form[:LONGEST]) for value in values for form in _forms(value)}
        self._lengths = defaultdict[str, set[int]](set)
        for form in self._forms:
            self._lengths[WORD.findall(form)[0]].add(len(form))

    def __call__(self, text: str) -> str:
        return ERASED.join(map(self._mask, text.split(ERASED)))

    def _mask(self, text: str) -> str:
        parts, done = [], 0
        for word in WORD.finditer(text):
            start = word.start()
            for length in sorted(self._lengths.get(_lower(word[0][:LONGEST]), ()), reverse=True):
                end = len(text) if length == LONGEST else start + length
                whole = not INSIDE_A_WORD.match(text, end)
                if start >= done and whole and _lower(text[start : start + length]) in self._forms:
                    parts += [text[done:start], ERASED]
                    done = end
        return "".join(parts) + text[done:]


def own_values(records: Sequence[Record], copies: Iterable[str]) -> set[str]:
    """Leaves out those that the records around them hold too, such as a currency: they say nothing of these."""
    ids = [record.pk for record in records]
    stored = Revision.objects.values_list("payload", "attributes")
    values = _values(text for pair in stored.filter(record__among=ids).iterator() for text in pair) | _values(copies)
    values |= {record.group_key for record in records}
    near = {other for pk in ids[:10] for other in range(pk - NEIGHBOURS, pk + NEIGHBOURS)} - set(ids)
    for pair in stored.filter(record__among=near).iterator(chunk_size=20):
        values -= _values(pair)
    values |= {record.reference or "" for record in records}
    return values - {record.event_id for record in records} - set(Destination.objects.values_list("name", flat=True))


def mask_everywhere(mask: Mask) -> None:
    """Reads every text once, outside a transaction, and writes only those that change."""
    for model, columns in TEXTS.items():
        for column in columns:
            _mask_column(model.objects.all(), column, mask)
    _mask_column(models.Import.objects.filter(day=None), "name", mask)  # A stream is found by its name.
    for pk, skips in list(Action.objects.filter(skipped__gt=0).values_list("id", "skips")):
        if any(mask(why) != why for why in skips):
            _mask_skips(pk, mask)


def _mask_column(rows: Any, column: str, mask: Mask) -> None:
    texts = rows.exclude(**{column: ""}).order_by().values_list("pk", column).iterator()
    found = [(pk, text, masked) for pk, text in texts if (masked := mask(text)) != text]
    for start in range(0, len(found), STEP):
        with transaction.atomic():
            for pk, text, masked in found[start : start + STEP]:
                rows.filter(pk=pk, **{column: text}).update(**{column: masked})


@transaction.atomic
def _mask_skips(pk: int, mask: Mask) -> None:
    for action in Action.objects.select_for_update().filter(pk=pk):
        skips, action.skips = action.skips, {}
        for why, count in skips.items():
            action.skips[mask(why)] = action.skips.get(mask(why), 0) + count
        action.save(update_fields=["skips"])


def _values(texts: Iterable[str]) -> set[str]:
    values, nodes = set[str](), list[Any]()
    for text in texts:
        try:
            nodes.append(payloads.parse(text))
        except Flaw:  # A relayed body or a broken row.
            values.update([text], re.findall(r"[\w.@+-]*[\d@][\w.@+-]*", text))
        while nodes:
            node = nodes.pop()
            if isinstance(node, dict | list):
                nodes.extend(node.values() if isinstance(node, dict) else node)
            elif type(node) in (str, int, Decimal):
                values.add(str(node))
    return values


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # The one letter whose lower case is longer.


def _forms(value: str) -> Iterator[str]:
    """As it is, as JSON escapes it, and as a cause's pattern shows it; each from its first word on."""
    for form in (value, json.dumps(value)[1:-1], pattern_of("", value)):
        words = "".join(WORD.findall(form))
        if len(words) >= (SHORTEST_NUMBER if words.isdigit() else SHORTEST_WORD):
            yield form[form.index(words[0]) :].rstrip()
