"""What every command shares: sentences in place of tracebacks, and a store that is ready."""

import os
import sys
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from ledger.errors import Problem
from ledger.text import printable


class Command(BaseCommand):
    needs_store = True
    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.needs_store:
                require_migrated()
            return super().execute(*args, **options)
        except Problem as problem:
            raise CommandError(printable(problem)) from None
        except OperationalError as error:
            raise CommandError(f"Cannot use {store_name()}: {str(error).strip()}") from None
        except BrokenPipeError:  # Such as `export | head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(1) from None
        except OSError as error:
            raise CommandError(f"{error.strerror}: {error.filename}" if error.filename else str(error)) from None
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=130) from None

    def say(self, text: str = "") -> None:
        self.stdout.write(printable(text))
        self.stdout.flush()

    def confirm(self, question: str, yes: bool) -> None:
        if yes:
            return
        if not sys.stdin.isatty():
            raise Problem(f"{question} Nothing was changed: add --yes to go ahead.")
        if input(f"{printable(question)} [y/N] ").strip().lower() not in ("y", "yes"):
            raise Problem("Nothing was changed.")


def require_migrated() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise Problem(f"The store ({store_name()}) is new or out of date. Run `batchops migrate` first.")


def store_name() -> str:
    settings = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"SQLite at {settings['NAME']}"
    return f"PostgreSQL database {settings['NAME']} on {settings['HOST'] or 'this machine'}"
