"""Ledgers that earlier releases wrote open whole, on SQLite and through the move to PostgreSQL."""

import json
import sqlite3
from contextlib import closing, suppress
from datetime import datetime

import psycopg
import pytest

from tests.maintenance.releases import AWKWARD, DUMPS, PASSWORD
from tests.maintenance.releases.unpacking import columns_of, copy_to_postgres, unpack

USE_IT = f"""
from django.db.models import Max
from django.test import Client
from ledger.models import Channel, Record
from ledger.accounts import users
from ledger.roles import ROLES, SYSTEM, Actor
from ledger.secrets import decrypt
from ledger.maintenance.verify import verify
from tests.support.bench import Bench

client = Client(headers={{"host": "localhost"}})
assert client.post("/login/", {{"username": "admin", "password": {PASSWORD!r}}}).status_code == 302
for url in ["/", "/storage/", *(f"/records/{{record.pk}}/" for record in Record.objects.all())]:
    assert client.get(url).status_code == 200, url
assert Record.objects.get(event_id="succeeded").revisions.get().payload == {AWKWARD!r}
assert {{decrypt(c.encrypted_url) for c in Channel.objects.all()}} == {{("json://127.0.0.1:9", False)}}

assert [Actor.of(users.named(role)).role for role in ROLES] == list(ROLES)
users.add("newcomer", "viewer", SYSTEM)
last_place, bench = Record.objects.aggregate(last=Max("position"))["last"], Bench(name="new")
assert bench.add("new")[0].record_id > last_place
assert bench.send("succeeded") == ["new"]
assert verify() == []
"""

# By release: what later migrations call its tables and columns.
RENAMED = {
    "0.1.0": {
        "ledger_holdover": "ledger_deferredprune",
        "ledger_vacancy": "ledger_groupwakeup",
        "ledger_pulse": "ledger_heartbeat",
        "ledger_record.turn": "place",
        "ledger_destination.cleared_at": "settings_proven_at",
        "ledger_destination.unclear_calls": "failed_calls",
        "ledger_action.succeeded": "judged_good",
        "ledger_action.failed": "judged_bad",
    }
}
# By release: the columns whose values they rewrite. The tests below check what becomes of those.
REWRITTEN = {
    "0.1.0": {
        "ledger_action": ["unchecked"],
        "auth_permission": ["codename", "name"],  # From 6.1 on, Django renames these with their model.
        "django_content_type": ["model"],
        "ledger_channel": ["url"],
        "ledger_destination": ["settings"],
        "ledger_history": ["verb"],
        "ledger_upload": ["id_field", "encoding"],
        "ledger_activity": ["verb"],
        "ledger_record": ["prior_state", "due_at"],
    }
}


def rows_of(store, columns):
    def rows(table, names):
        # Named with its table, as SQLite would read a missing column's name as text.
        listed = ", ".join(f'{table}."{name}"' for name in names)
        return {tuple(map(plain, row)) for row in store.execute(f"SELECT {listed} FROM {table}")}

    return {table: rows(table, names) for table, names in columns.items()}


def plain(value):
    """As SQLite holds it, but JSON in one spelling, as PostgreSQL keeps neither spaces nor the order of keys."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None))
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True)
    return value if isinstance(value, int | float | bytes | None) else str(value)


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_migrations_keep_every_row(dump, embedded):
    """A migration that means to drop or rewrite a column says so here."""
    with closing(sqlite3.connect(unpack(dump, embedded))) as store:
        columns = columns_of(store)
        for table, names in REWRITTEN.get(dump.stem, {}).items():
            columns[table] = [name for name in columns[table] if name not in names]
        before = rows_of(store, columns)
        outcome = columns["ledger_attempt"].index("outcome")  # One under way is now listed on its batch instead.
        before["ledger_attempt"] = {row for row in before["ledger_attempt"] if row[outcome]}
        embedded.run("migrate")
        now = RENAMED.get(dump.stem, {})
        renamed = {
            now.get(table, table): [now.get(f"{table}.{n}", n) for n in names] for table, names in columns.items()
        }
        after = rows_of(store, renamed)
    assert {table: lost for table in before if (lost := before[table] - after[now.get(table, table)])} == {}
    embedded.python(USE_IT)


# What 0.1.0 stored in other forms, as far as its ledger lacks an example.
RARE_IN_0_1_0 = """
UPDATE ledger_record SET due_at = '2007-01-01 00:00:00' WHERE event_id = 'retrying';
UPDATE ledger_record SET prior_state = 'correcting invalid' WHERE event_id = 'discarded';
UPDATE ledger_action SET verb = 'requeue', succeeded = 1, unchecked = 1 WHERE id = 1;
UPDATE ledger_actionitem SET fate = 'succeeded' WHERE action_id = 1;
INSERT INTO ledger_channel (name, url, service, kinds, site, created_at, told_until, leased_until, next_at, spent_until,
    failures, error)
SELECT 'Everything', url, service,
    '["verification", "held", "source", "unknown", "overdue", "stuck", "cause", "rejected", "paused"]',
    site, created_at, told_until, leased_until, next_at, spent_until, failures, error FROM ledger_channel;
"""
REWRITTEN_FROM_0_1_0 = """
from django.core.management import call_command
from ledger.models import Action, Activity, Channel, Destination, History, Record
from ledger.transitions.verbs import in_words

assert list(Record.objects.filter(urgent=True).values_list("event_id", "due_at__year")) == [("retrying", {year})]
ways_back = Record.objects.exclude(restore_to="", hand_back_to="").values_list("event_id", "restore_to", "hand_back_to")
assert set(ways_back) == {{("discarded", "correcting", "invalid"), ("correcting", "", "invalid")}}, ways_back
assert Action.objects.get(pk=1).fates == {{"succeeded": 1, "unchecked": 1}}
assert [each.number for each in Record.objects.get(event_id="sending").batch.attempts_under_way(0, 9)] == [1]
for model, words in ((History, {history}), (Activity, {activity})):
    assert [in_words(code) for code in model.objects.order_by("id").values_list("verb", flat=True)] == words
for name, stored in {settings}.items():
    assert stored.items() <= Destination.objects.get(name=name).settings.items()
assert {{c.name: c.wants("a new kind") for c in Channel.objects.all()}} == {{"Everything": True, "On call": False}}
with open("batchops.toml", "w") as file:
    call_command("config", stdout=file)
call_command("apply", "batchops.toml", "--dry-run", "--prune")  # It would exit with 1 on a difference.
"""


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_what_0_1_0_stored_in_other_forms_keeps_its_meaning(database, embedded, request):
    path = unpack(DUMPS[0], embedded)
    with closing(sqlite3.connect(path)) as store:
        store.executescript(RARE_IN_0_1_0)
        expected = {
            name: [verb for (verb,) in store.execute(f"SELECT verb FROM ledger_{name} ORDER BY id")]
            for name in ("history", "activity")
        }
        rows = store.execute("SELECT name, settings FROM ledger_destination")
        expected["settings"] = {name: json.loads(settings) for name, settings in rows}
        (updated,) = store.execute("SELECT updated_at FROM ledger_record WHERE event_id = 'retrying'").fetchone()
    if database == "postgresql":
        copy_to_postgres(path, embedded, request.getfixturevalue("postgres").new_database())
    embedded.run("migrate")
    assert database == "postgresql" or b"json://" not in path.read_bytes()
    embedded.python(REWRITTEN_FROM_0_1_0.format(**expected, year=updated[:4]) + USE_IT)


QUOTED_IN_0_1_0 = """
UPDATE ledger_action SET description = 'open failures, cause 1: ElmStreet at orders, code ElmStreet' WHERE id = 1;
UPDATE ledger_activity SET summary = '1 record discarded (open failures, code ElmStreet)' WHERE id = 8;
UPDATE ledger_activity SET verb = 'held', summary = 'Held orders (ElmStreet)', reason = 'ElmStreet' WHERE id = 1;
UPDATE ledger_activity SET verb = 'noted a cause', summary = 'Wrote the note on how to fix ElmStreet' WHERE id = 2;
UPDATE ledger_activity SET verb = 'exported', summary = 'Exported all records, code ElmStreet as CSV' WHERE id = 3;
UPDATE ledger_action SET status = 'halted', actor = 'operator', role = 'operator', user_id = 1 WHERE id = 2;
UPDATE auth_user SET is_active = 0 WHERE username = 'operator';
UPDATE ledger_token SET created_by = 'operator';
"""
ACCESS_AFTER_0_1_0 = """
from django.test import Client
from ledger.accounts import tokens, users
from ledger.actions import rights
from ledger.models import Action, ForcedLogout

for name, counts in (("viewer", [0, 0, 0, 0]), ("support", [5, 5, 2, 2])):
    client = Client(headers={"host": "localhost"})
    client.force_login(users.named(name), "django.contrib.auth.backends.ModelBackend")
    pages = [client.get(url).getvalue() for url in ("/activity/", "/activity/export/", "/actions/", "/actions/1/")]
    assert [page.count(b"ElmStreet") for page in pages] == counts, name
    assert b"1 record discarded (open failures" in pages[0]
assert [token.stopped for token in tokens.listing()] == [True]
assert [logout.user.username for logout in ForcedLogout.objects.all()] == ["operator"]
assert "no longer has the right" in rights.lapse(Action.objects.get(pk=2))
"""


@pytest.mark.slow
def test_what_0_1_0_let_viewers_and_disabled_users_have_is_closed(upgraded):
    upgraded(QUOTED_IN_0_1_0).python(ACCESS_AFTER_0_1_0)


def test_a_damaged_ledger_is_refused_by_name(embedded):
    with closing(sqlite3.connect(unpack(DUMPS[0], embedded))) as store:
        store.executescript("UPDATE ledger_record SET due_at = NULL WHERE event_id = 'pending'")
    assert "contradict themselves: pending." in embedded.run("migrate", check=False).stderr


@pytest.mark.slow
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
    assert after == before
    assert {"record_due", "record_head", "attempt_batch"} <= indexes
    assert [path.name for path in embedded.home.glob("ledger*")] == ["ledger.sqlite3.moved"]
    embedded.python(USE_IT)


@pytest.mark.slow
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
