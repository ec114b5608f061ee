"""Django system checks of what BatchOps assumes of a project that installs it."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import Error, Warning
from django.core.management import find_commands, get_commands
from django.db import DEFAULT_DB_ALIAS, connections, router

OLDEST_SQLITE = (3, 35)  # For RETURNING.


def assumptions(**_: Any) -> list[Error]:
    return [Error(message, hint, id=f"ledger.E{number:03}") for number, message, hint in _broken()]


def hidden_commands(**_: Any) -> list[Warning]:
    """Warns of other apps' commands that ours hide: of two with one name, Django runs that of the app listed first."""
    ours = {name for name, app in get_commands().items() if app == "ledger"}
    return [
        Warning(f"BatchOps hides the command '{name}' of {app.name}.", "List 'ledger' after it.", id="ledger.W001")
        for app in apps.get_app_configs()
        if app.name != "ledger"
        for name in sorted(ours.intersection(find_commands(f"{app.path}/management")))
    ]


def _broken() -> Iterator[tuple[int, str, str]]:
    database = connections[DEFAULT_DB_ALIAS]
    options = database.settings_dict["OPTIONS"]
    if not settings.USE_TZ:
        yield 1, "BatchOps needs times that know their zone.", "Set USE_TZ = True."
    models = apps.get_app_config("ledger").get_models()
    if any({router.db_for_read(model), router.db_for_write(model)} != {DEFAULT_DB_ALIAS} for model in models):
        hint = "Have your routers return 'default' for the app 'ledger', for reads too."
        yield 2, "BatchOps keeps its tables in the default database, and cannot read from a replica.", hint
    if database.vendor == "sqlite":
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            yield 4, f"BatchOps needs SQLite 3.35 or newer, not {sqlite3.sqlite_version}.", "Upgrade it."
        if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
            hint = "Set 'transaction_mode': 'IMMEDIATE' in the default database's OPTIONS."
            yield 5, "On SQLite, BatchOps needs transactions that take the write lock as they begin.", hint
        if database.settings_dict["TIME_ZONE"] not in (None, "UTC"):
            yield 6, "On SQLite, BatchOps stores times in UTC.", "Remove TIME_ZONE from the default database."
    elif database.vendor != "postgresql":
        yield 3, f"BatchOps needs PostgreSQL or SQLite, not {database.display_name}.", "Send records through its API."
    elif options.get("server_side_binding"):
        yield 7, "BatchOps needs psycopg's client-side binding.", "Remove 'server_side_binding' from OPTIONS."
    elif options.get("isolation_level") not in (None, 1, 2):  # Both are READ COMMITTED to PostgreSQL.
        yield 8, "BatchOps needs the READ COMMITTED isolation level.", "Remove 'isolation_level' from OPTIONS."
