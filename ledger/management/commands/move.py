from typing import Any

from django.conf import settings

from ledger.errors import Problem
from ledger.maintenance.move import move
from ledger.management import base
from ledger.models import Tally
from ledger.text import plural


class Command(base.Command):
    help = "Move the SQLite store in BATCHOPS_HOME into the empty PostgreSQL database at DATABASE_URL."
    needs_store = False

    def handle(self, **options: Any) -> None:
        if not hasattr(settings, "BATCHOPS_HOME"):
            raise Problem("This moves an installation of BatchOps, and not a project that includes it.")
        with self.progress("Moving") as progress:
            kept = move(settings.BATCHOPS_HOME / "ledger.sqlite3", progress)
        self.say(f"Moved {plural(Tally.totals(Tally.STATE).total(), 'record')} to {base.store_name()}.")
        self.say(f"The ledger balances. Keep DATABASE_URL set from now on, and delete {kept} when you are content.")
