"""Turns JSON into DynamoDB's typed values, with numbers exact and in one spelling."""

from decimal import Context, Decimal, Inexact
from typing import Any

from ledger.errors import Flaw

Value = dict[str, Any]
MAX_DEPTH = 32
_DIGITS = Context(prec=38, traps=[Inexact])


def number(value: int | Decimal | str) -> str:
    """Raises ArithmeticError for a number that DynamoDB cannot hold."""
    exact = Decimal(value)
    if exact and not -130 <= exact.adjusted() <= 125:
        raise ArithmeticError
    return f"{exact.normalize(_DIGITS):f}" if exact else "0"


def typed(value: Any, path: str = "", depth: int = 0) -> tuple[Value, int]:
    """The typed value, and the bytes that DynamoDB counts for it."""
    if depth > MAX_DEPTH:
        raise Flaw("TooDeep", f"DynamoDB allows at most {MAX_DEPTH} levels of nesting.", path)
    if isinstance(value, str):
        return {"S": value}, len(value.encode())
    if value is None or isinstance(value, bool):
        return {"NULL": True} if value is None else {"BOOL": value}, 1
    if isinstance(value, int | Decimal):
        try:
            text = number(value)
        except ArithmeticError:
            rule = "DynamoDB holds numbers of up to 38 digits, from 1e-130 to just under 1e126."
            raise Flaw("InvalidNumber", rule, path) from None
        return {"N": text}, (max(len(text.replace(".", "").strip("-0")), 1) + 1) // 2 + 1
    children, size = {}, 3 + len(value) if depth else 0
    for name, child in value.items() if isinstance(value, dict) else enumerate(value):
        children[name], child_size = typed(child, f"{path}.{name}" if path else str(name), depth + 1)
        size += child_size + (len(name.encode()) if isinstance(name, str) else 0)
    return {"M": children} if isinstance(value, dict) else {"L": list(children.values())}, size


def respelt(value: Value) -> Value:
    """A value from DynamoDB, with its numbers spelt as `typed` spells them."""
    if "N" in value:
        return {"N": number(value["N"])}
    if "M" in value:
        return {"M": {name: respelt(child) for name, child in value["M"].items()}}
    return {"L": [respelt(child) for child in value["L"]]} if "L" in value else value
