from argparse import ArgumentParser
from typing import Any

from ledger.maintenance import erasure
from ledger.management import base
from ledger.models import Destination
from ledger.roles import Actor


class Command(base.Command):
    help = "Remove the payloads of one event ID or one reference, and every trace of their values."

    def add_arguments(self, parser: ArgumentParser) -> None:
        key = parser.add_mutually_exclusive_group(required=True)
        key.add_argument("--event-id", metavar="ID")
        key.add_argument("--reference")
        parser.add_argument("--destination", metavar="NAME", help="only there, and not at every destination")
        parser.add_argument("--reason", required=True, help="kept in Activity")
        parser.add_argument("--yes", action="store_true", help="do not ask first")

    def handle(self, destination: str | None, reason: str, yes: bool, **options: Any) -> None:
        by, actor = erasure.REFERENCE if options["event_id"] is None else erasure.EVENT_ID, Actor.at_terminal()
        found = erasure.find(by, options[by], None if destination is None else Destination.named(destination), actor)
        self.confirm(f"{found.in_words()} Go ahead?", yes)
        self.say(erasure.erase(found, actor, reason))
