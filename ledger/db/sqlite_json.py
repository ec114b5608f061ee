"""How `sets` gets many rows into and out of SQLite in one step: as JSON, but for what it reads or writes slowly."""

from array import array
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

import msgspec

S = TypeVar("S", bound=msgspec.Struct)

EACH = "json_each(%s) AS v"  # The source of the rows that are written.
BARE = "v.value"
_DEFAULTS = {None: "NULL", "": "''", 0: "0"}  # Those that a shape may have. False equals 0.


def time_text(time: datetime) -> str:
    """As Django stores it."""
    return str(time.astimezone(UTC).replace(tzinfo=None))


def read(cursor: Any, shape: type[S], rest: str, params: Sequence[Any], long: str) -> list[S]:
    start, decoder = _reader(shape, long)
    cursor.execute(f"{start} {rest})", params)
    cells, texts = cursor.fetchone()
    rows: list[S] = decoder.decode(b"[%b]" % (cells or b""))
    if long and rows:
        for row, text in zip(rows, (texts or b"").split(b"\xff"), strict=True):  # UTF-8 never holds that byte.
            setattr(row, long, text.decode())
    return rows


@cache
def _reader(shape: type[msgspec.Struct], long: str) -> tuple[str, Any]:
    fields = msgspec.structs.fields(shape)
    times = {f.name for f in fields if f.type in (datetime, datetime | None)}
    cells = ["''" if f.name == long else f"{f.name} || 'Z'" if f.name in times else f.name for f in fields]
    row = f"json_array({', '.join(cells)})"
    if usual := [f"{f.name} IS {_DEFAULTS[f.default]}" for f in fields if not f.required]:
        row = f"IIF({' AND '.join(usual)}, json_array({', '.join(cells[: -len(usual)])}), {row})"
    start = "SELECT CAST(group_concat(cells) AS BLOB), CAST(group_concat(long, x'ff') AS BLOB) FROM"
    decoder = msgspec.json.Decoder(list[shape], strict=False)  # type: ignore[valid-type]
    return f"{start} (SELECT {row} AS cells, {long or 'NULL'} AS long", decoder


def spread(
    columns: Mapping[str, Sequence[Any]], types: Mapping[str, str], keys: Collection[str]
) -> tuple[dict[str, str], dict[str, Any], Sequence[Any]]:
    """Returns the SQL of each column, the parameters of those that take one, and the rows for EACH.

    Whole numbers go apart, as picking one out of a row's JSON takes three times as long.
    """
    cells, params = dict[str, str](), dict[str, Any]()
    for name, values in list(columns.items())[:-1]:
        if types[name] in ("integer", "bigint") and name not in keys and None not in values:
            cells[name], params[name] = _numbers(values)
    others = {name: values for name, values in columns.items() if name not in cells}
    if len(others) == 1:  # Bare values, which SQLite need not parse a second time.
        [(name, values)] = others.items()
        return cells | {name: BARE}, params, values
    cells |= {name: f"json_extract(v.value, '$[{place}]')" for place, name in enumerate(others)}
    return cells, params, list(zip(*others.values(), strict=True))


def _numbers(values: Sequence[int]) -> tuple[str, int | bytes]:
    if are_consecutive(values):
        return "%s + v.key", values[0]
    digits = b"%20d" * len(values) % tuple(array("q", values))  # The array refuses a number that is any wider.
    return "CAST(substr(%s, v.key * 20 + 1, 20) AS INTEGER)", digits


def are_consecutive(numbers: Sequence[int]) -> bool:
    count = len(numbers)
    return count > 0 and numbers[-1] == numbers[0] + count - 1 and [*numbers] == [*range(numbers[0], numbers[-1] + 1)]
