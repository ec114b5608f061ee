"""Ledgers that earlier releases wrote open whole, on SQLite and through the move to PostgreSQL."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import psycopg
import pytest

from tests.maintenance.releases import AWKWARD, DUMPS, PASSWORD
from tests.support.installation import Installation

USE_IT = f"""
from django.db.models import Max
from django.test import Client
from ledger.models import Record
from ledger.accounts import users
from ledger.roles import SYSTEM
from ledger.maintenance.verify import verify
from tests.support.bench import Bench

client = Client(headers={{"host": "localhost"}})
assert client.post("/login/", {{"username": "admin", "password": {PASSWORD!r}}}).status_code == 302
for url in ["/", "/storage/", *(f"/records/{{record.pk}}/" for record in Record.objects.all())]:
    assert client.get(url).status_code == 200, url
assert Record.objects.get(event_id="succeeded").revisions.get().payload == {AWKWARD!r}

users.add("newcomer", "viewer", SYSTEM)
last_place, bench = Record.objects.aggregate(last=Max("position"))["last"], Bench(name="new")
assert bench.add("new")[0].record_id > last_place
assert bench.send("succeeded") == ["new"]
assert verify() == []
"""

# What later migrations call the tables and columns of a release.
RENAMED = {
    "ledger_holdover": "ledger_deferredprune",
    "ledger_vacancy": "ledger_groupwakeup",
    "ledger_pulse": "ledger_heartbeat",
    "turn": "place",
    "cleared_at": "settings_proven_at",
}
# Columns whose values they rewrite. test_migrations.py checks what becomes of those.
REWRITTEN = {
    "django_content_type": ["model"],
    "ledger_destination": ["settings"],
}


def unpack(dump, installation):
    installation.home.mkdir()
    path = installation.home / "ledger.sqlite3"
    with closing(sqlite3.connect(path)) as store:
        store.executescript(dump.read_bytes().decode())
    return path


def columns_of(store):
    tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'").fetchall()
    return {table: [row[1] for row in store.execute(f"PRAGMA table_info({table})")] for (table,) in tables}


def rows_of(store, columns):
    def rows(table, names):
        listed = ", ".join(f'"{name}"' for name in names)
        return {tuple(map(plain, row)) for row in store.execute(f"SELECT {listed} FROM {table}")}

    return {table: rows(table, names) for table, names in columns.items()}


def plain(value):
    """As SQLite holds it."""
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None))
    if isinstance(value, dict | list):
        return json.dumps(value)
    return value if isinstance(value, int | float | bytes | None) else str(value)


@pytest.fixture
def embedded(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_migrations_keep_every_row(dump, embedded):
    """A migration that means to drop or rewrite a column says so here."""
    with closing(sqlite3.connect(unpack(dump, embedded))) as store:
        columns = columns_of(store)
        for table, names in REWRITTEN.items():
            columns[table] = [name for name in columns[table] if name not in names]
        before = rows_of(store, columns)
        embedded.run("migrate")
        renamed = {
            RENAMED.get(table, table): [n if table == "ledger_alert" else RENAMED.get(n, n) for n in names]
            for table, names in columns.items()
        }
        after = rows_of(store, renamed)
    assert {table: lost for table in before if (lost := before[table] - after[RENAMED.get(table, table)])} == {}
    embedded.python(USE_IT)


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_the_move_keeps_every_row(dump, embedded, postgres):
    path = unpack(dump, embedded)
    embedded.run("migrate")
    with closing(sqlite3.connect(path)) as store:
        columns = columns_of(store)
        del columns["django_migrations"]
        before = rows_of(store, columns)
    url = embedded.environment["DATABASE_URL"] = postgres.new_database()
    assert "The ledger balances" in embedded.run("move").stdout
    with psycopg.connect(url, options="-c timezone=UTC") as store:
        after = rows_of(store, columns)
        indexes = {name for (name,) in store.execute("SELECT indexname FROM pg_indexes")}
    settings = {"ledger_destination", "ledger_source"}  # jsonb reorders their keys.
    assert {table: len(after.pop(table)) for table in settings} == {table: len(before.pop(table)) for table in settings}
    assert after == before
    assert {"record_due", "record_head", "attempt_batch"} <= indexes
    assert [path.name for path in embedded.home.glob("ledger*")] == ["ledger.sqlite3.moved"]
    embedded.python(USE_IT)


def test_a_move_that_is_refused_changes_nothing(embedded, postgres):
    path, url = unpack(DUMPS[-1], embedded), postgres.new_database()
    embedded.run("migrate")

    def refusal(url=url):
        result = embedded.run("move", DATABASE_URL=url, check=False)
        assert (result.returncode, path.exists()) == (1, True)
        return result.stderr

    assert "Set DATABASE_URL" in refusal("")
    with closing(sqlite3.connect(path, isolation_level=None)) as store:
        store.execute("UPDATE ledger_record SET attempts = 9 WHERE event_id = 'succeeded'")
        assert "is in use" in refusal()
    assert "does not balance" in refusal()
    with psycopg.connect(url, autocommit=True) as target:
        assert target.execute("SELECT COUNT(*) FROM ledger_record").fetchone() == (0,)
        target.execute("INSERT INTO auth_group (name) VALUES ('theirs')")
    assert "not empty: auth_group has rows" in refusal()
