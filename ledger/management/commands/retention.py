import math
from argparse import ArgumentParser
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from ledger.errors import Problem
from ledger.maintenance import retention, storage
from ledger.management import base
from ledger.roles import Actor
from ledger.text import plural


class Command(base.Command):
    help = "Show the store's size, or set how long finished records keep their payloads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("days", nargs="?", metavar="DAYS", help="a number of days, or off")
        parser.add_argument("--now", action="store_true", help="drop all that is due, without waiting for beat")
        parser.add_argument("--yes", action="store_true", help="do not ask first")

    def handle(self, days: str | None, now: bool, yes: bool, **options: Any) -> None:
        if days is not None:
            self.change(days.strip().lower(), yes)
        if now:
            retention.prune(math.inf)
        setting, usage = retention.current(), storage.usage(timezone.now())
        self.say(retention.in_words(setting.days))
        growth = "" if usage.daily is None else f", and grows by {filesizeformat(usage.daily)} a day"
        self.say(f"The store takes {filesizeformat(usage.size)}{growth}.")
        self.say(f"Retention has pruned {setting.pruned:,} of {plural(usage.records, 'record')}.")

    def change(self, text: str, yes: bool) -> None:
        if text != "off" and not (text.isdecimal() and len(text) < 10):
            raise Problem("Give a whole number of days, such as 90, or off.")
        days = None if text == "off" else int(text)
        retention.check(days)
        if days and retention.drops_more(days):
            self.confirm(f"{retention.in_words(days)} They cannot be brought back. Go ahead?", yes)
        retention.set_days(days, Actor.at_terminal())
