"""What the commands that choose records, and act on them, have in common."""

from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from ledger import actions
from ledger.errors import Problem
from ledger.management.base import Command
from ledger.models import Action, Destination
from ledger.queries.filters import AGES, STATES, Filters
from ledger.roles import Actor

FILTERS = {
    "state": ", ".join(STATES),
    "code": "the error code",
    "cause": "a cause's number",
    "import": "an import's number",
    "batch": "a batch's number",
    "age": ", ".join(AGES),
    "owner": "a user's name, or none",
    "since": "a time, such as '2030-01-31 14:00'",
    "until": "a time, which is not included",
}


def add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the destination")
    for name, meaning in FILTERS.items():
        parser.add_argument(f"--{name}", help=meaning)
    parser.add_argument("--overdue", action="store_const", const="1", help="only failures past the deadline")


def filters_of(options: Mapping[str, Any], state: str) -> Filters:
    given = {name: options[name] for name in (*FILTERS, "overdue") if options[name] is not None}
    for name, value in given.items():
        if not str(value).strip():  # Such as a shell variable that was never set.
            raise Problem(f"--{name} is empty. Give it a value, or leave it out.")
    destination = Destination.named(options["name"])
    return Filters.parse({**given, "destination": destination.name}, Actor.at_terminal(), state=state)


def see_through(command: Command, action: Action) -> None:
    """Finishes a started action here, unless it is careful and so has to wait for deliveries."""
    if action.careful:
        command.say(
            f"Action {action.pk} tries {actions.TRIAL} records first, then goes on at {action.rate:,} a second. "
            "The workers, or `batchops drain`, carry it out."
        )
        return
    with command.progress("Working") as show:

        def report() -> bool:
            action.refresh_from_db()
            show(action.done, action.done + action.left)
            return True

        actions.run(action.pk, report)
    action.refresh_from_db()
    command.say(actions.in_words(action, Actor.at_terminal()))
