from argparse import ArgumentParser
from typing import Any

from ledger.errors import Problem
from ledger.maintenance.verify import Run
from ledger.management import base
from ledger.models import Tally
from ledger.text import plural


class Command(base.Command):
    help = "Prove every stored count and state from attempts and history. An interrupted run goes on where it stopped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--restart", action="store_true", help="Start from the beginning in any case.")

    def handle(self, restart: bool, **options: Any) -> None:
        run = Run(restart)
        if run.resumed:
            self.stderr.write(f"Resuming the run of {base.when(run.started_at)}, at {run.percent}%.", str)
        elif run.not_resumed_because:
            self.stderr.write(f"The interrupted run is not resumed, as {run.not_resumed_because}.", str)
        with self.progress("Verifying") as progress:
            problems = run.finish(progress)
        for problem in problems:
            self.say(problem)
        if problems:
            raise Problem("The ledger does not balance.")
        self.say(f"The ledger balances: {plural(Tally.totals(Tally.STATE).total(), 'record')}.")
