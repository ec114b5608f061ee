from argparse import ArgumentParser
from typing import Any

from ledger.errors import Problem
from ledger.maintenance import erasure, matching
from ledger.management import base
from ledger.models import Destination
from ledger.roles import Actor
from ledger.text import plural


class Command(base.Command):
    help = "Erase the records that have an event ID, a reference or a field's value, with the text that is theirs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        key = parser.add_mutually_exclusive_group(required=True)
        key.add_argument("--event-id", metavar="ID")
        key.add_argument("--reference")
        key.add_argument("--where", metavar="FIELD=VALUE", help="reads every payload")
        parser.add_argument("--destination", metavar="NAME", help="only there, and not at every destination")
        parser.add_argument("--reason", required=True, help="kept in Activity")
        parser.add_argument("--yes", action="store_true", help="do not ask first")

    def handle(self, destination: str | None, reason: str, yes: bool, **options: Any) -> None:
        by, actor = next(name for name in matching.NAMES if options[name] is not None), Actor.at_terminal()
        asked = by, options[by], None if destination is None else Destination.named(destination), actor
        found = erasure.find(*asked)
        if not yes:
            self.confirm("\n".join([found.in_words(), *erasure.gaps_in_words(found.matches.gaps), "Go ahead?"]), yes)
            shown, found = found, erasure.find(*asked)
            if found.counts != shown.counts:
                raise Problem(f"Nothing was erased, as there are now {found.counts}. Run it again.")
        report = erasure.erase(found, actor, reason)
        self.say("\n".join([report.summary, *erasure.gaps_in_words(report.gaps)]))
        if total := report.mentions.total:
            self.say(f"Left as typed: {plural(total, 'line')} of Activity that may mention the erased values.")
            rows = [
                (
                    f"{line.at:%Y-%m-%d %H:%M}",
                    line.actor,
                    line.record.event_id if line.record else "",
                    line.summary,
                    line.reason,
                )
                for line in report.mentions.lines
            ]
            self.table(("When (UTC)", "Who", "Record", "What", "Note"), rows)
