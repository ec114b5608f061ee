"""Amazon SQS, standard and FIFO, through SendMessageBatch."""

import os
from collections.abc import Sequence
from hashlib import md5
from typing import Any

from msgspec import json

from ledger.providers import checks
from ledger.providers.aws_hosts import queue_region, region_in, wrong_region
from ledger.providers.base import Attributes, Contract, Entry, Message, Result, Verdict
from ledger.providers.fields import UrlField
from ledger.providers.messaging import Messaging, MessagingSettings, attribute_value

MAX_BYTES = 1_048_576
MISMATCH = Result(Verdict.UNKNOWN, "ChecksumMismatch", "The queue stored a message whose checksum is not this one's.")


class SqsSettings(MessagingSettings):
    target = "queue_url"
    field_order = [target]

    queue_url = UrlField(label="Queue URL", help_text="Such as https://sqs.us-east-1.amazonaws.com/123456789012/orders")

    def clean(self) -> None:
        super().clean()
        url, region = self.cleaned_data.get("queue_url"), self.cleaned_data.get("region")
        if not url:
            return
        redirected = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_SQS")
        if not queue_region(url) and self.cleaned_data.get("endpoint_url") == "" and not redirected:
            self.add_error("endpoint_url", "The queue's URL is not one of AWS's, so give its server's address here.")
        if region and (problem := wrong_region(url, region)):
            self.add_error("region", problem)
        elif region == "" and not region_in(url):  # queue.amazonaws.com is in a region that it does not name.
            self.cleaned_data["region"] = queue_region(url)


class Sqs(Messaging):
    label = "Amazon SQS"
    service = "sqs"
    method = "send_message_batch"
    body_key = "MessageBody"
    Settings = SqsSettings
    target_settings = ("queue_url", "region", "endpoint_url")

    def declare(self) -> Contract:
        return self.terms("SendMessageBatch", MAX_BYTES, self.facts.get("max_message_bytes", MAX_BYTES))

    def inspect(self) -> dict[str, Any]:
        attributes = self.ask("get_queue_attributes", "Attributes", QueueUrl=self.target, AttributeNames=["All"])
        limit = checks.text(attributes.get("MaximumMessageSize"))
        return {"max_message_bytes": min(int(limit), MAX_BYTES) if limit.isdecimal() else MAX_BYTES}

    def prepare(self, message: Message) -> Entry:
        entry = super().prepare(message)
        if message.trace:  # A system attribute counts towards no limit.
            entry.wire["MessageSystemAttributes"] = {
                "AWSTraceHeader": {"DataType": "String", "StringValue": message.trace}
            }
        return entry

    @property
    def address(self) -> dict[str, Any]:
        return {"QueueUrl": self.target}

    def encode(self, entries: Sequence[Entry]) -> bytes:
        batch = [{"Id": str(position), **entry.wire} for position, entry in enumerate(entries)]
        return json.encode({"QueueUrl": self.target, "Entries": batch})

    def accepted(self, item: dict[str, Any], entry: Entry) -> Result:
        if item.get("MD5OfMessageBody") != _digest(entry.wire["MessageBody"].encode()):
            return MISMATCH
        # The service model makes this checksum optional.
        attributes, checksum = entry.wire.get("MessageAttributes"), item.get("MD5OfMessageAttributes")
        if attributes and checksum and checksum != attributes_digest(attributes):
            return MISMATCH
        return checks.succeeded(item.get("MessageId"))


def attributes_digest(attributes: Attributes) -> str:
    def sized(part: bytes) -> bytes:
        return len(part).to_bytes(4) + part

    parts = []
    for name, attribute in sorted(attributes.items()):
        transport = b"\2" if "BinaryValue" in attribute else b"\1"
        parts += [sized(name.encode()), sized(attribute["DataType"].encode()), transport]
        parts.append(sized(attribute_value(attribute)))
    return _digest(b"".join(parts))


def _digest(data: bytes) -> str:
    return md5(data, usedforsecurity=False).hexdigest()
