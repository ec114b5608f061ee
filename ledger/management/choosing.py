"""The filter options and the progress display of the commands that act on chosen records."""

from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from ledger import actions
from ledger.errors import Problem
from ledger.management.base import Command
from ledger.models import Action, Destination
from ledger.queries.filters import FIELDS, Filters
from ledger.roles import Actor

OPTIONS = {name: field for name, field in FIELDS.items() if name != "destination"}


def add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the destination")
    for name, field in OPTIONS.items():
        switch: dict[str, Any] = {"action": "store_const", "const": "1"} if name == "overdue" else {}
        parser.add_argument(f"--{name}", help=str(field.help_text), **switch)


def filters_of(options: Mapping[str, Any], state: str) -> Filters:
    given = {name: options[name] for name in OPTIONS if options[name] is not None}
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
