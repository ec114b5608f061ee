"""Copies a whole SQLite store into the PostgreSQL database that this process uses."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from ledger.db import sets
from ledger.errors import Problem
from ledger.maintenance.verify import verify
from ledger.models import Record

MADE_BY_MIGRATE = {"django_migrations", "django_content_type", "auth_permission"}
REPORT_EVERY = 20_000  # Rows.


def move(path: Path, progress: Callable[[int, int], None] = lambda done, total: None) -> Path:
    """Copies the store at `path`, all or nothing, and returns the old file's new name.

    The file is renamed because, left in place, it could send its records a second time.
    """
    if not sets.on_postgres():
        raise Problem("Set DATABASE_URL to the empty PostgreSQL database that the ledger should move to.")
    kept = path.with_name(f"{path.name}.moved")
    if kept.exists():
        raise Problem(f"{kept} is left from an earlier move. Put it elsewhere first.")
    with _alone(path) as old:
        _require_current(old)
        _require_empty()
        call_command("migrate", verbosity=0)
        with transaction.atomic():
            _copy_all(old, progress)
            if problems := verify():
                raise Problem("\n".join(["Nothing was moved, as the ledger does not balance.", *problems]))
    return path.rename(kept)


@contextmanager
def _alone(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise Problem(f"There is no SQLite store at {path}.")
    with closing(sqlite3.connect(path, timeout=2, isolation_level=None)) as old:
        try:
            # This lock is refused while any other process has the file open, even an idle one.
            old.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            yield old
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise Problem(f"{path} is in use. Stop BatchOps, then run this again.") from None
            raise Problem(f"{path} cannot be read as a BatchOps store: {error}.") from None


def _require_current(old: sqlite3.Connection) -> None:
    applied, known = set(old.execute("SELECT app, name FROM django_migrations")), set(MigrationLoader(None).graph.nodes)
    if known - applied:
        raise Problem("The SQLite store is out of date. Run `batchops migrate` without DATABASE_URL first.")
    if applied - known:
        raise Problem("The SQLite store was written by a newer BatchOps. Upgrade this one first.")


def _require_empty() -> None:
    with connection.cursor() as cursor:
        for table in sorted(set(connection.introspection.table_names()) - MADE_BY_MIGRATE):
            cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
            if cursor.fetchone():
                raise Problem(f"The PostgreSQL database is not empty: {table} has rows. Move into a new one.")


def _copy_all(old: sqlite3.Connection, progress: Callable[[int, int], None]) -> None:
    models = apps.get_models(include_auto_created=True)
    tables = ", ".join(model._meta.db_table for model in models)
    sets.execute(f"LOCK TABLE {tables}")
    _require_empty()  # Again, now that nothing else can write.
    sets.execute(f"TRUNCATE {tables}")
    # Building an index once is several times faster than keeping it up row by row.
    indexes = [(model, index) for model in models for index in model._meta.indexes]
    with connection.schema_editor() as editor:
        for model, index in indexes:
            editor.remove_index(model, index)
    done, total = 0, sum(_number(old, f"SELECT COUNT(*) FROM {model._meta.db_table}") for model in models)
    for model in models:
        table = model._meta.db_table
        columns = ", ".join(f'"{field.column}"' for field in model._meta.local_concrete_fields)
        with connection.cursor() as cursor, cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in old.execute(f"SELECT {columns} FROM {table}"):
                copy.write_row(row)
                if not (done := done + 1) % REPORT_EVERY:
                    progress(done, total)
        if model._meta.auto_field:
            _continue_ids(old, model)
    connection.check_constraints()  # A table with checks pending cannot be indexed.
    with connection.schema_editor() as editor:
        for model, index in indexes:
            editor.add_index(model, index)
    sets.execute(f"ANALYZE {tables}")


def _continue_ids(old: sqlite3.Connection, model: Any) -> None:
    table, column = model._meta.db_table, model._meta.auto_field.column
    used = [f"SELECT seq FROM sqlite_sequence WHERE name = '{table}'", f"SELECT MAX({column}) FROM {table}"]
    if model is Record:  # Positions in a group come from the same sequence as IDs.
        used.append(f"SELECT MAX(position) FROM {table}")
    following = max(_number(old, query) for query in used) + 1
    sets.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s, false)", [table, column, following])


def _number(old: sqlite3.Connection, query: str) -> int:
    return int(old.execute(f"SELECT COALESCE(({query}), 0)").fetchone()[0])
