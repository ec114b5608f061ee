from argparse import ArgumentParser
from typing import Any

from ledger import actions
from ledger.management import base
from ledger.management.choosing import add_filters, filters_of, see_through
from ledger.queries.filters import OPEN
from ledger.transitions.verbs import REQUEUE


class Command(base.Command):
    help = "Requeue a destination's retryable failures."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_filters(parser)
        pace = parser.add_mutually_exclusive_group()
        pace.add_argument("--rate", type=int, help="be careful, and go on at this many records a second")
        pace.add_argument("--all-at-once", action="store_true", help="make no trial first, however many there are")
        parser.add_argument("--yes", action="store_true", help="do not ask")

    def handle(self, rate: int | None, all_at_once: bool, yes: bool, **options: Any) -> None:
        filters = filters_of(options, OPEN)
        action = actions.preview(REQUEUE, filters.records(), filters.actor, filters.describe())
        if not action.left:
            self.say(f"There is nothing to requeue. {actions.in_words(action, filters.actor)}")
            return
        self.confirm(f"{actions.in_words(action, filters.actor)} Go ahead?", yes)
        careful = False if all_at_once else None if rate is None else True
        see_through(self, actions.start(action, filters.actor, careful=careful, rate=rate))
