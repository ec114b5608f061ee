import sys
from argparse import ArgumentParser
from typing import Any

from ledger.management import base
from ledger.models import Activity, Destination, Record, State
from ledger.roles import Actor
from ledger.triage.export import FORMATS, export


class Command(base.Command):
    help = "Write a destination's records to standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--state", choices=State.ALL)
        parser.add_argument("--format", choices=FORMATS, default="jsonl")

    def handle(self, name: str, state: str | None, **options: Any) -> None:
        destination = Destination.named(name)
        records = Record.objects.filter(destination=destination, **({"state": state} if state else {}))
        summary = f"Exported {state or 'all'} records of {destination}"
        Activity.log(Actor.at_terminal(), "exported", summary, destination=destination)
        sys.stdout.buffer.writelines(export(records, options["format"]))
        sys.stdout.flush()
