"""Intake by each way in, beside Django's `bulk_create` of the same rows."""

import json
from pathlib import Path

from benchmarks.rig import STORES, heading, inside, orders, report, seconds

STEP = 5000  # Records in one request or call.


def measure(way, count, folder):
    """Records a second, in a process that has already started."""
    import io

    from django.core.management import call_command
    from django.db import transaction
    from django.test import Client
    from django.utils import timezone

    import ledger
    from ledger.accounts import tokens
    from ledger.models import Record, Revision
    from ledger.roles import SYSTEM
    from ledger.transitions.admitting import new_tokens

    lines = list(orders(count))
    steps = [lines[first : first + STEP] for first in range(0, count, STEP)]
    documents = [[json.loads(line) for line in step] for step in steps]
    jsonl, csv = Path(folder, "in.jsonl"), Path(folder, "in.csv")
    jsonl.write_text("\n".join(lines))
    rows = [documents[0][0], *(map(str, row.values()) for step in documents for row in step)]
    csv.write_text("\n".join(map(",".join, rows)))
    client = Client(headers={"host": "localhost", "authorization": f"Bearer {tokens.add('b', 'producer', SYSTEM)}"})
    client.get("/api/v1/status")

    def bulk_create():
        for step, parsed in zip(steps, documents, strict=True):
            now = timezone.now()
            shared = {"destination_id": 1, "imported_id": 1, "created_at": now, "updated_at": now, "due_at": now}
            with transaction.atomic():
                records = Record.objects.bulk_create(
                    Record(event_id=row["id"], original_hash=hash(line), size=len(line), **shared)
                    for line, row in zip(step, parsed, strict=True)
                )
                Revision.objects.bulk_create(
                    Revision(record_id=record.pk, payload=line, token=token)
                    for record, line, token in zip(records, step, new_tokens(len(step)), strict=True)
                )

    def post(body):
        assert client.post("/api/v1/destinations/orders/records", body, "application/x-ndjson").status_code == 200

    ways = {
        "bulk_create": bulk_create,
        "submit, JSON Lines": lambda: call_command("submit", "orders", jsonl, stdout=io.StringIO()),
        "submit, CSV": lambda: call_command("submit", "orders", csv, stdout=io.StringIO()),
        "API": lambda: [post("\n".join(step)) for step in steps],
        "enqueue": lambda: [ledger.enqueue("orders", step) for step in documents],
    }
    took = seconds(ways[way])
    assert Record.objects.count() == count
    return count / took


def rate(rig, store, way, count):
    with rig.sandbox() as sandbox, rig.installation(store) as site:
        site.add_destination("orders", "sqs", **sandbox.settings())
        return inside(site, "benchmarks.intake:measure", way, rig.size(count), str(site.folder))


def run(rig):
    for store in STORES:
        heading(f"Intake on {store}")
        plain = rate(rig, store, "bulk_create", 25_000)
        report("bulk_create", f"{plain:,.0f}/s")
        for way in ("submit, JSON Lines", "submit, CSV", "API", "enqueue"):
            ours = rate(rig, store, way, 100_000)
            report(way, f"{ours:,.0f}/s", ours / plain, "bulk_create", 3)
