"""The producer and the operator of the fault run: a process inside the installation.

It takes in as many records as the file `wanted` says, works on failures, notes each choice to resend in `choices`
before making it, and says when nothing is left to do once the file `last` exists.
"""

import json
import time
from pathlib import Path

from django.db import InterfaceError, OperationalError, connection

from ledger.db.snapshot import snapshot
from ledger.intake.rows import Row
from ledger.intake.take import stream, take
from ledger.models import Destination, Record, State, Tally
from ledger.roles import Actor
from ledger.sandbox import Sandbox
from ledger.transitions import verbs
from tests.faults.orders import FIFO, TARGETS, destination_of, payload_of

OPERATOR = Actor("operator", "operator")
STEP = 2500


class People:
    def __init__(self, sandbox_url):
        self.sandbox = Sandbox.at(sandbox_url)
        self.destinations = {name: Destination.named(name) for name in TARGETS}
        self.taken = 0
        self.seen, self.read = set(), dict.fromkeys(TARGETS.values(), 0)

    def run(self):
        while True:
            try:
                last = Path("last").exists()
                busy = self.produce()
                self.operate()
                if last and not busy and self.finished():
                    print("Finished.")
            except (OperationalError, InterfaceError) as error:
                print(error)
                connection.close()
                busy = False
            time.sleep(0.05 if busy else 0.3)

    def produce(self):
        """After an error it submits the same records again, as a real producer would."""
        numbers = range(self.taken, min(int(Path("wanted").read_text()), self.taken + STEP))
        for name, destination in self.destinations.items() if numbers else ():
            rows = [Row(number, payload_of(number)) for number in numbers if destination_of(number) == name]
            take(stream(destination, "api", "faults"), rows)
        self.taken += len(numbers)
        return bool(numbers)

    def operate(self):
        failures = Record.objects.filter(is_open=True)
        ordered = failures.filter(destination=self.destinations[FIFO])
        self.act(verbs.REQUEUE, failures.filter(state__in=(State.RETRYING, State.EXHAUSTED)))
        self.act(verbs.DISCARD, ordered.filter(state=State.INVALID))

        doubts = list(self.doubts().values_list("id", "version", "event_id")[:STEP])
        self.ask_the_consumer()
        decisions = {verbs.ARRIVED: {}, verbs.NOT_ARRIVED: {}, verbs.RESEND: {}}
        with Path("choices").open("a") as choices:
            for pk, version, event_id in doubts:
                verb = verbs.ARRIVED if event_id in self.seen else verbs.NOT_ARRIVED
                verb = verbs.RESEND if event_id.endswith("7") and version < 6 else verb
                decisions[verb][pk] = version
                if verb.sends:
                    print(event_id, file=choices)
        for verb, versions in decisions.items():
            if versions:
                verbs.act(verb, versions, OPERATOR, "Asked the consumer.")

    def doubts(self):
        """Those that wait for a person. Some are left alone, to show that nothing else resends them."""
        unknown = Record.objects.filter(is_open=True, state=State.UNKNOWN, due_at=None)
        return unknown.exclude(event_id__endswith="1").exclude(event_id__endswith="2")

    def act(self, verb, records):
        if versions := dict(records.values_list("id", "version")[:STEP]):
            verbs.act(verb, versions, OPERATOR, "Part of the fault run.")

    def ask_the_consumer(self):
        for target, start in self.read.items():
            bodies = self.sandbox.accepted(target, start)
            self.read[target] += len(bodies)
            self.seen.update(json.loads(body)["id"] for body in bodies)

    def finished(self):
        with snapshot():
            states = Tally.totals(Tally.STATE)
            moving = any(states[state] for state in (*State.UNDER_WAY, State.EXHAUSTED))
            resending = Record.objects.filter(is_open=True, due_at__isnull=False)
            return not (moving or resending.exists() or self.doubts().exists())
