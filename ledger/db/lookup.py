"""Reads one row as a model instance, for hot paths. The ORM takes longer to build that query than it takes to run."""

from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

from ledger.db import sets

M = TypeVar("M", bound=Model)


def find(model: type[M], lock: str = "", /, **unique: Any) -> M | None:
    """The row with these values, which a unique constraint covers. Only the query's text is cached, never a row."""
    connection = connections[DEFAULT_DB_ALIAS]
    sql, fields, converters = _query(model, tuple(unique))
    values = [field.get_db_prep_value(value, connection) for field, value in zip(fields, unique.values(), strict=True)]
    with connection.cursor() as cursor:
        cursor.execute(f"{sql} {sets.locking(lock)}", values)
        row = list(cursor.fetchone() or ())
    if not row:
        return None
    for place, (functions, column) in converters.items():
        for convert in functions:
            row[place] = convert(row[place], column, connection)
    return model.from_db(DEFAULT_DB_ALIAS, [field.attname for field in model._meta.concrete_fields], row)


@cache
def _query(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Any], dict[int, Any]]:
    compiler = model._base_manager.order_by().query.get_compiler(DEFAULT_DB_ALIAS)
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    select = compiler.as_sql()[0]
    columns = [compiler.compile(field.cached_col)[0] for field in fields]
    sql = f"{select} WHERE {' = %s AND '.join(columns)} = %s"
    return sql, fields, compiler.get_converters([column for column, _, _ in compiler.select])
