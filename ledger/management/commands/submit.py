from argparse import ArgumentParser
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from ledger.db.snapshot import snapshot
from ledger.delivery.backlog import waiting_destinations
from ledger.errors import Problem
from ledger.intake import files, imports, take
from ledger.management import base
from ledger.models import Destination, Heartbeat, Import, State, Tally
from ledger.roles import Actor
from ledger.text import counts_in_words, plural, printable

SHOWN = 10
WORKER_PATIENCE = 10  # Seconds, as one may be starting.


class Command(base.Command):
    help = "Take in a CSV, TSV, JSON Lines, JSON or XLSX file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the destination")
        parser.add_argument("file", help="- is standard input")
        parser.add_argument("--id-field", default="", help="the field that holds the event ID")
        parser.add_argument("--encoding", default="", help="such as cp1250, if it is not UTF-8, UTF-16 or cp1252")
        parser.add_argument("--dry-run", action="store_true", help="say what would happen, and change nothing")
        parser.add_argument("--wait", action="store_true", help="wait until the workers have sent its records")

    def handle(self, name: str, file: str, id_field: str, encoding: str, **options: Any) -> None:
        destination = Destination.named(name)
        with base.input_file(file) as path:
            reading = imports.read(destination, path, file, id_field, encoding)
            rows = imports.check(destination, reading, id_field)
            self.say(
                " ".join((f"Read as {', '.join(filter(None, (reading.format, reading.encoding)))}.", *reading.notes))
            )
            if options["dry_run"]:
                self.rehearse(destination, reading, id_field)
                return
            mark = imports.fingerprint(path, id_field, encoding)
            shown = "standard input" if file == "-" else Path(file).name
            imported = imports.begin(destination, shown, rows, mark, Actor.at_terminal())
            self.load(imported, reading, id_field)
        counts = imports.counts(imported)
        self.say(f"Import {imported.pk}: {imports.in_words(counts)}")
        if options["wait"]:
            self.wait(imported)
            counts = imports.counts(imported)
        self.conclude(counts, list(imported.rejections.order_by("id").values_list("line", "reason")[:SHOWN]))

    def load(self, imported: Import, reading: files.Reading, id_field: str) -> None:
        with self.progress("Taking in") as show:
            while imported.status == Import.Status.LOADING:  # Again, if the same file is being submitted twice at once.
                for done in imports.load(imported, reading, id_field):
                    show(done, imported.rows or 0)
                imported.refresh_from_db(fields=["status", "note"])
        if imported.status != Import.Status.DONE:
            raise Problem(imported.note or f"Import {imported.pk} was cancelled.")

    def rehearse(self, destination: Destination, reading: files.Reading, id_field: str) -> None:
        counts, faults = Counter[str](), list[tuple[int, str]]()
        for item in imports.rehearse(destination, reading.rows(), id_field):
            state = State.INVALID if item.taken.code else State.PENDING
            counts.update(("read", state if item.taken.result == take.NEW else item.taken.result))
            if item.taken.code and len(faults) < SHOWN:
                faults.append((item.row.line, item.taken.reason))
        self.say(f"Nothing was changed. {imports.in_words(counts)}")
        self.conclude(counts, faults)

    def conclude(self, counts: Counter[str], faults: Sequence[tuple[int, str]]) -> None:
        if counts[State.INVALID]:
            self.say(f"Invalid, and in need of correction: {plural(counts[State.INVALID], 'new record')}.")
        for line, reason in faults:
            self.stderr.write(printable(f"Line {line}: {reason}"))
        if counts[take.REJECTED]:
            raise Problem(f"Rejected {plural(counts[take.REJECTED], 'row')}.")

    def wait(self, imported: Import) -> None:
        began = monotonic()
        with self.progress("Sending") as show:
            while under_way := sum((counts := imports.counts(imported))[state] for state in State.UNDER_WAY):
                total = sum(counts[state] for state in State.ALL)
                show(total - under_way, total)
                worker = Heartbeat.objects.filter(name=Heartbeat.WORKER).first()
                if not (worker and worker.alive) and monotonic() - began > WORKER_PATIENCE:
                    raise Problem("No worker is running. The records are kept: run `batchops up` or `batchops drain`.")
                if why := _stuck(imported):
                    raise Problem(f"{plural(under_way, 'record')} cannot go yet: {why}.")
                sleep(0.2)
        self.say(f"Its records: {counts_in_words({state: counts[state] for state in State.ALL}) or 'none'}.")


def _stuck(imported: Import) -> str:
    destination = Destination.objects.get(pk=imported.destination_id)
    if destination.paused_at or (destination.held_at and destination.probes > 5):
        return f"{destination} is {destination.condition}"
    with snapshot():
        sending = Tally.totals(Tally.STATE, destination=destination)[State.SENDING]
        moving = sending or any(found.name == destination.name for found in waiting_destinations())
        return "" if moving or not imports.counts(imported)[State.PENDING] else "a failure holds back their group"
