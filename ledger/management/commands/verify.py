from typing import Any

from ledger.errors import Problem
from ledger.maintenance.verify import report, verify
from ledger.management import base
from ledger.models import Tally
from ledger.text import plural


class Command(base.Command):
    help = "Prove every stored count and state from attempts and history."

    def handle(self, **options: Any) -> None:
        problems = verify()
        for problem in problems:
            self.say(problem)
        report(problems)
        if problems:
            raise Problem("The ledger does not balance.")
        self.say(f"The ledger balances: {plural(Tally.totals(Tally.STATE).total(), 'record')}.")
