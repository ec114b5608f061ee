"""Short ways to drive a source queue in tests."""

import json

from django.utils import timezone

from ledger.models import Record, SourceMessage
from ledger.providers.aws import make_client
from ledger.roles import SYSTEM
from ledger.sources import relay
from ledger.transitions import verbs


def body(event_id, note=""):
    return json.dumps({"id": event_id, "note": note})


def turn(source):
    """One turn of the source, with no delivery."""
    relay(source.pk, lambda: True)
    source.refresh_from_db()


def act(verb, event_id, payload=""):
    pk = Record.objects.get(event_id=event_id).pk
    assert verbs.act(verb, {pk: None}, SYSTEM, "A test.", payloads={pk: payload}) == {}


def show_again(source):
    """Ends the visibility timeout of the messages that are waiting, behind the ledger's back."""
    sqs, url = make_client("sqs", source.settings), source.settings["queue_url"]
    for handle in source.waiting.values_list("handle", flat=True):
        entry = {"Id": "0", "ReceiptHandle": handle, "VisibilityTimeout": 0}
        assert sqs.change_message_visibility_batch(QueueUrl=url, Entries=[entry])["Successful"]


def make_due(*columns):
    SourceMessage.objects.update(**dict.fromkeys(columns, timezone.now()))
