"""Set-based statements, which read or write many rows at once, on SQLite and PostgreSQL alike.

Rows travel as JSON in a single parameter. The ORM spends more time on a row than sending it takes, and Python's
sqlite3 gives up the interpreter lock for each row it steps over, then queues behind every sending thread.
"""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from functools import cache
from itertools import starmap
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Model

from ledger.db import sqlite_json

S = TypeVar("S", bound=msgspec.Struct)

# A column's values: a list or tuple with one for each row, or else the one value that all rows share.
Columns = Mapping[str, Any]
Insert = tuple[type[Model], int, Columns]  # The arguments of `insert`.

_encode = msgspec.json.Encoder(uuid_format="hex").encode  # A user's key may be a UUID, which SQLite holds as hex.


@cache
def on_postgres() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def locking(clause: str) -> str:
    """The row-locking `clause`, or nothing on SQLite, whose transactions take the one write lock as they begin."""
    return clause if on_postgres() else ""


_GUARDS = dict.fromkeys(
    ("enable_seqscan", "enable_bitmapscan", "enable_sort", "enable_hashjoin", "enable_mergejoin", "jit"), "off"
) | {"idle_in_transaction_session_timeout": "15s"}
_GUARD = "SELECT " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in _GUARDS.items())
_sqlite_writer = threading.Lock()


@contextmanager
def guarded() -> Iterator[None]:
    """A transaction in which PostgreSQL keeps to indexes, and does not wait long on a frozen process.

    Live states fill and empty faster than statistics are gathered, and a plan that sorts the backlog for each claim
    makes delivery quadratic.
    """
    # SQLite's writers sleep between tries for its lock. A process's own threads can queue for it without the gaps.
    with nullcontext() if on_postgres() or connection.in_atomic_block else _sqlite_writer, transaction.atomic():
        if on_postgres():
            execute(_GUARD)
        yield


def among(column: str, values: Iterable[int] | Iterable[str]) -> tuple[str, str]:
    """A condition that `column` is one of `values`, and its parameter."""
    listed = list(values)
    if not on_postgres():
        return f"{column} IN (SELECT value FROM json_each(%s))", _json(listed)
    if listed and isinstance(listed[0], str):
        return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(%s::json)))", _json(listed)
    return f"{column} = ANY(%s)", "{" + _json(listed)[1:-1] + "}"


def among_ids(column: str, ids: Iterable[int]) -> tuple[str, list[Any]]:
    """Like `among`, with a list of parameters. Rows that came in together have consecutive IDs: one range."""
    listed = list(ids)
    if sqlite_json.are_consecutive(listed):
        return f"{column} BETWEEN %s AND %s", [listed[0], listed[-1]]
    condition, values = among(column, listed)
    return condition, [values]


def execute(sql: str, params: Sequence[Any] = ()) -> int:
    with connection.cursor() as cursor:
        cursor.execute(sql, [_adapt(param) for param in params])
        return int(cursor.rowcount)


def select(shape: type[S], rest: str, params: Sequence[Any] = (), long: str = "") -> list[S]:
    """Runs `SELECT <the fields of shape> <rest>`. `shape` is an array-like struct.

    SQLite reads a row faster if the fields that have defaults all hold them, or if its longest text, which must not
    be null, is named as `long`.
    """
    values = [_adapt(param) for param in params]
    with connection.cursor() as cursor:
        if not on_postgres():
            return sqlite_json.read(cursor, shape, rest, values, long)
        _load_times_in_c(cursor.cursor)
        cursor.execute(f"SELECT {', '.join(shape.__struct_fields__)} {rest}", values)
        return list(starmap(shape, cursor.fetchall()))


def ids(rest: str, params: Sequence[Any] = (), column: str = "id") -> list[int]:
    """Runs `SELECT id <rest>`, or the same for another column of whole numbers."""
    sql, values = f"SELECT {column} AS n {rest}", [_adapt(param) for param in params]
    with connection.cursor() as cursor:
        if on_postgres():
            cursor.execute(sql, values)
            return [number for (number,) in cursor.fetchall()]
        cursor.execute(f"SELECT group_concat(n) FROM ({sql})", values)
        return msgspec.json.decode(f"[{cursor.fetchone()[0] or ''}]", type=list[int])


def insert(model: type[Model], count: int, columns: Columns, conflict: str = "") -> int:
    """Adds `count` rows, with the model's defaults for the columns not given. Returns how many went in."""
    return execute(*_insertion(model, count, columns, conflict)) if count else 0


def insert_together(*inserts: Insert) -> None:
    """Runs `insert` for each. PostgreSQL gets them as one statement, which saves round trips."""
    statements = [_insertion(*each) for each in inserts if each[1]]
    if on_postgres() and len(statements) > 1:
        earlier = ", ".join(f"i{number} AS ({sql})" for number, (sql, _) in enumerate(statements[:-1]))
        statements = [(f"WITH {earlier} {statements[-1][0]}", [value for _, params in statements for value in params])]
    for statement in statements:
        execute(*statement)


def update(model: type[Model], keys: Mapping[str, Sequence[int]], columns: Columns) -> None:
    """Sets `columns` in the rows that `keys` name."""
    count = len(next(iter(keys.values())))
    if not count or not columns:
        return
    table = model._meta.db_table
    cells, source, params = _values(model, count, {**columns, **keys}, keys)
    changes = ", ".join(f"{name} = {cells[name]}" for name in columns)
    if [cell for cell in cells.values() if cell != "%s"] == [sqlite_json.BARE]:  # All change alike: no need of a join.
        condition, params[-1:] = among_ids(*next(iter(keys.items())))
        chosen = f"WHERE {condition}"
    else:
        chosen = f"FROM {source} WHERE " + " AND ".join(f"{table}.{name} = {cells[name]}" for name in keys)
    # An error undoes the whole transaction, so SQLite need not keep what it would take to undo this statement alone.
    verb = "UPDATE OR FAIL" if connection.in_atomic_block and not on_postgres() else "UPDATE"
    execute(f"{verb} {table} SET {changes} {chosen}", params)


def reserve_ids(model: type[Model], count: int) -> Sequence[int]:
    """Rising primary keys that nothing else will get, so that rows can refer to each other before they are written."""
    table = model._meta.db_table
    if not count:
        return []
    with connection.cursor() as cursor:
        if on_postgres():
            cursor.execute(f"SELECT json_agg(nextval('{table}_id_seq'))::text FROM generate_series(1, %s)", [count])
            return msgspec.json.decode(cursor.fetchone()[0], type=list[int])
        cursor.execute("UPDATE sqlite_sequence SET seq = seq + %s WHERE name = %s RETURNING seq", [count, table])
        if found := cursor.fetchall():
            return list(range(found[0][0] - count + 1, found[0][0] + 1))
        cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, count])
        return list(range(1, count + 1))


def transpose(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    return dict(zip(names, list(zip(*rows, strict=True)) or [()] * len(names), strict=True))


def _insertion(model: type[Model], count: int, columns: Columns, conflict: str = "") -> tuple[str, list[Any]]:
    given = {**_defaults(model), **columns}
    cells, source, params = _values(model, count, given)
    # SQLite cannot tell ON CONFLICT from a join's ON without the WHERE.
    rows = f"SELECT {', '.join(cells.values())} FROM {source} WHERE true"
    return f"INSERT INTO {model._meta.db_table} ({', '.join(cells)}) {rows} {conflict}", params


def _values(
    model: type[Model], count: int, columns: Columns, keys: Collection[str] = ()
) -> tuple[dict[str, str], str, list[Any]]:
    """Returns the SQL of each column, that of the rows' source, and the parameters of both, in that order."""
    types, shared, lists = _types(model), {}, dict[str, Sequence[Any]]()
    for name, values in columns.items():
        if not isinstance(values, list | tuple):
            shared[name] = values
        elif name not in keys and values.count(values[0]) == count:
            shared[name] = values[0]
        elif types[name] == "datetime":
            times = {time: _adapt(time) for time in set(values)}
            lists[name] = [times[time] for time in values]
        else:
            lists[name] = values
    lists = lists or {"": [0] * count}
    if on_postgres():
        own = {name: f"v.c{place}" for place, name in enumerate(lists)}
        calls = ", ".join(["json_array_elements_text(%s::json)"] * len(lists))
        source = f"ROWS FROM ({calls}) AS v({', '.join(f'c{place}' for place in range(len(lists)))})"
        cells = {name: f"CAST({own.get(name, '%s')} AS {types[name]})" for name in columns}
        return cells, source, [*shared.values(), *map(_json, lists.values())]
    own, numbers, rows = sqlite_json.spread(lists, types, keys)
    shared |= numbers
    params = [shared[name] for name in columns if name in shared]
    return {name: own.get(name, "%s") for name in columns}, sqlite_json.EACH, [*params, _json(rows)]


def _load_times_in_c(cursor: Any) -> None:
    """Django reads PostgreSQL's times in Python, which takes as long as the rest of a row. psycopg's own way is C."""
    from psycopg import adapters, pq

    oid = adapters.types["timestamptz"].oid
    cursor.adapters.register_loader(oid, adapters.get_loader(oid, pq.Format.TEXT))


def _json(value: Any) -> str:
    return _encode(value).decode()


def _adapt(value: Any) -> Any:
    if isinstance(value, datetime) and not on_postgres():
        return sqlite_json.time_text(value)
    if isinstance(value, UUID):
        return value.hex
    return value


@cache
def _types(model: type[Model]) -> dict[str, str]:
    fields = [f for f in model._meta.fields if f.column]
    return {str(f.column): str(f.cast_db_type(connection) if on_postgres() else f.db_type(connection)) for f in fields}


@cache
def _defaults(model: type[Model]) -> dict[str, Any]:
    return {str(f.column): f.default for f in model._meta.fields if f.has_default() and not callable(f.default)}
