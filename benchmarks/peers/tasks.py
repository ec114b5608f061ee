"""Celery with a task for each record and django-celery-results, or a task for each batch and the ORM."""

import django
from celery import Celery
from django.core.management import call_command
from django.db import transaction

from benchmarks.peers import sqs
from benchmarks.rig import orders

django.setup()

from benchmarks.peers.models import Outgoing, Result  # noqa: E402

app = Celery("peers")
app.config_from_object("django.conf:settings", namespace="CELERY")


@app.task
def send_record(body):
    return sqs.send_one(body)


@app.task(ignore_result=True)
def send_batch(ids):
    rows = Outgoing.objects.filter(id__in=ids)
    reply = sqs.send_batch(rows.values_list("id", "payload"))
    request_id = reply["ResponseMetadata"]["RequestId"]
    with transaction.atomic():
        for state, entries in (("succeeded", reply.get("Successful")), ("failed", reply.get("Failed"))):
            if entries:
                rows.filter(id__in=[entry["Id"] for entry in entries]).update(state=state)
                Result.objects.bulk_create(
                    Result(
                        outgoing_id=entry["Id"],
                        request_id=request_id,
                        code=entry.get("Code", ""),
                        message_id=entry.get("MessageId", ""),
                    )
                    for entry in entries
                )


def fill_records(count):
    call_command("migrate", run_syncdb=True, verbosity=0)
    for line in orders(count):
        send_record.delay(line)


def fill_batches(count):
    call_command("migrate", run_syncdb=True, verbosity=0)
    rows = Outgoing.objects.bulk_create(Outgoing(event_id=n, payload=line) for n, line in enumerate(orders(count)))
    for first in range(0, count, 10):
        send_batch.delay([row.pk for row in rows[first : first + 10]])
