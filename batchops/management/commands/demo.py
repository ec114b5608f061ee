import shlex
from typing import Any

from django.conf import settings
from django.core.management import call_command

from batchops.management import demo_folder, serving
from ledger.accounts import users
from ledger.demo import present
from ledger.demo.billing import Billing
from ledger.demo.past import Past
from ledger.demo.shop import Shop
from ledger.roles import ROLES, SYSTEM, Actor
from ledger.sandbox import Sandbox


class Command(serving.Command):
    help = (
        "Try BatchOps, with sample records and stand-in providers. It starts afresh each time, in the folder "
        "`demo` inside BATCHOPS_HOME, and uses no database, Redis or AWS account of yours."
    )

    def handle(self, *args: Any, bind: tuple[str, int], **options: Any) -> None:
        with serving.listen(*bind) as listener, demo_folder.afresh(), Sandbox() as sandbox:
            call_command("migrate", stdout=self.stdout)
            self.say("Sending a week of sample orders to the stand-in providers ...")
            passwords = {role: users.add(role, role, SYSTEM) for role in reversed(ROLES)}
            shop = Shop()
            people = {role: Actor.of(users.named(role)) for role in ROLES}
            batch_id = Past(sandbox, shop, people).live()
            billing = Billing(sandbox, shop, people["admin"], serving.own_url(listener))
            sandbox.latency(0.02)
            self.say(f"\nBatch {batch_id} is a good place to start: of its eight records, six succeeded.")
            self.say(f"To try commands on it: BATCHOPS_HOME={shlex.quote(str(settings.BATCHOPS_HOME))} batchops status")
            self.say("\nThere is a user for each role. The operator can do most things:")
            self.show_log_ins(passwords)
            self.say()
            with present.going_on(lambda: present.trade(shop), billing.consume, billing.issue):
                self.serve(listener)
