"""Gives a table's cells the types that a JSON Schema asks for. A cell that doesn't fit stays text."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import Raw

from ledger.errors import Flaw
from ledger.intake.files import dates
from ledger.intake.files.objects import fault_in
from ledger.payloads import parse

Types = dict[str, set[str]]  # By field: its JSON types, where "date" and "date-time" are kinds of their own.

ABSENT: Any = object()  # An empty cell whose field can be neither text nor null.

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", type(None): "null", list: "array", dict: "object"}

_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")

# Leading zeros mark a code, not a number.
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,999})")
_DECIMAL = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,999})(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"([-+]?[1-9][0-9]{0,2}([.,' \xa0\u202f])[0-9]{3}(?:\2[0-9]{3}){0,20})(?:(?!\2)[.,]([0-9]+))?")
_TWO_READINGS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def parse_schema(text: str) -> dict[str, Any] | None:
    """A destination's schema, unless it has none or one that is only `true` or `false`."""
    schema = parse(text) if text else None
    return schema if isinstance(schema, dict) else None


def field_types(schema: dict[str, Any] | None) -> Types:
    """The JSON types that each top-level property may have. An empty set means that the schema doesn't say."""
    types: Types = {}
    for part in _parts(schema, schema, set()):
        for name in part.get("required", ()):
            types.setdefault(name, set())
        for name, rule in part.get("properties", {}).items():
            allowed = types.setdefault(name, set())
            for option in _parts(rule, schema, set()):
                stated = option.get("type", [])
                values = [option["const"]] if "const" in option else option.get("enum", [])
                kinds = {stated} if isinstance(stated, str) else set(stated)
                if (form := option.get("format")) in (dates.DATE, dates.DATE_TIME):
                    kinds = kinds - {"string"} | {form}
                allowed.update(kinds, (type_of(value) for value in values))
    return types


def type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "number")


def ambiguity(text: str, types: set[str]) -> str:
    """Why a cell stayed text, if that is because it has two meanings."""
    if "string" in types:
        return ""
    if types & {"integer", "number"} and _TWO_READINGS.fullmatch(text):
        return "the number is ambiguous, as its mark could separate thousands or decimals. Write it as 1234 or 1.2340"
    try:
        for form in types & {dates.DATE, dates.DATE_TIME}:
            dates.convert(text, form)
    except dates.Ambiguous as why:
        return str(why)
    return ""


def _parts(rule: Any, root: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
    """A rule and those it is made of, through local references."""
    if not isinstance(rule, dict) or id(rule) in seen:
        return
    seen.add(id(rule))
    yield rule
    if rule.get("$ref", "").startswith("#/"):
        target = root
        for step in rule["$ref"].split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        yield from _parts(target, root, seen)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for part in rule.get(keyword, ()):
            yield from _parts(part, root, seen)


def converter(types: set[str], doubtful: str) -> Callable[[str], Any] | None:
    """What turns a cell into one of `types`; None to leave it as text.

    `doubtful` has the marks that, in this file, may be either a decimal point or a thousands separator.
    """
    if not types or "string" in types:
        return None
    empty = None if "null" in types else ABSENT
    numeric, fractions, truth = bool(types & {"integer", "number"}), "number" in types, "boolean" in types
    forms = [form for form in (dates.DATE, dates.DATE_TIME) if form in types]

    def convert(cell: str) -> Any:
        text = cell.strip()
        if not text:
            return empty
        if numeric and not text.isascii() and text[0] not in "[{":
            text = text.translate(_FULL_WIDTH)
        if numeric and (number := _number(text, doubtful)) is not None:
            if fractions or type(number) is int:
                return number
            # 42.0 is how data frames write an integer. 1.23E+18 has lost digits, and 1.000 may be a thousand.
            if number == int(number) and "e" not in text.lower() and not _TWO_READINGS.fullmatch(text):
                return int(number)
        if truth and text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        for form in forms:
            with suppress(dates.Ambiguous):
                if spelt := dates.convert(text, form):
                    return spelt
        if text[0] in "[{" or text == "null":
            try:
                value = parse(text)
            except Flaw:
                return cell
            if _TYPE_NAMES[type(value)] in types and not fault_in(text, value):
                return value
        return cell

    return convert


def without_exponents(document: dict[str, Any]) -> dict[str, Any]:
    """For `dump`, which would write 0.00000000 as 0E-8."""
    return {
        name: Raw(format(value, "f")) if type(value) is Decimal and -40 < value.adjusted() < 0 else value
        for name, value in document.items()
    }


def _number(text: str, doubtful: str) -> int | Decimal | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if (unclear := _TWO_READINGS.fullmatch(text)) and unclear[1] in doubtful:
        return None
    if _DECIMAL.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        whole = grouped[1].replace(grouped[2], "")
        return Decimal(f"{whole}.{grouped[3]}") if grouped[3] else int(whole)
    return None
