"""Reads payloads as JSON without rounding a number, and finds fields in them."""

from decimal import Decimal
from typing import Any

import msgspec

from ledger.errors import Flaw

_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number")


def parse(payload: str | bytes) -> Any:
    try:
        return _decoder.decode(payload)
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise Flaw("NotJson", f"The payload is not valid JSON: {error}.") from None


def dump(value: Any) -> str:
    return _encoder.encode(value).decode()


def find(document: Any, path: str) -> Any:
    """The value at a key or a dotted path such as `customer.id` or `lines.0.sku`; None if there is none."""
    if isinstance(document, dict) and path in document:
        return document[path]
    for step in path.split("."):
        if isinstance(document, dict):
            document = document.get(step)
        elif isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        else:
            return None
    return document


def text_at(document: Any, path: str) -> str:
    """The text or number at `path`, as text. Empty for anything else."""
    value = find(document, path)
    return str(value) if type(value) in (str, int, Decimal) else ""
