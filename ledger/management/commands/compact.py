from typing import Any

from django.template.defaultfilters import filesizeformat

from ledger.errors import Problem
from ledger.maintenance import storage
from ledger.management import base


class Command(base.Command):
    help = "Rewrite the store without its freed space. Stop BatchOps first, as everything waits for it."

    def handle(self, **options: Any) -> None:
        before = storage.size()
        if not storage.compact():
            raise Problem("A long read keeps old pages in the store's log. Stop BatchOps, then run this again.")
        self.say(f"The store took {filesizeformat(before)}, and now takes {filesizeformat(storage.size())}.")
