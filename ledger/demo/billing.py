"""The demo's consumer: it reads the queue `invoices` as Lambda would, and posts receipts to the demo's own API."""

import json
import logging
from typing import Any

import boto3
from django.utils import timezone

from ledger import consumer
from ledger.accounts import tokens
from ledger.demo.past import send_in
from ledger.demo.shop import Shop
from ledger.destinations import manage
from ledger.intake.take import stream
from ledger.roles import Actor
from ledger.sandbox import Sandbox

TAX_CODES = ("standard", "reduced")
SETTINGS = {"receipts": True, "reference_field": "order_number", "deadline": 2 * 24 * 3600}
SPOILT_EVERY = 15


def book(message: consumer.Message) -> None:
    if json.loads(message["body"]).get("tax_code") not in TAX_CODES:
        raise consumer.Rejected("The tax code must be standard or reduced.", field="tax_code")


def lambda_event(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """What Lambda makes of the messages that it receives from a queue."""
    return {
        "Records": [
            {
                "messageId": message["MessageId"],
                "body": message["Body"],
                "messageAttributes": {
                    name: {"stringValue": attribute.get("StringValue")}
                    for name, attribute in message.get("MessageAttributes", {}).items()
                },
            }
            for message in messages
        ]
    }


class Billing:
    def __init__(self, sandbox: Sandbox, shop: Shop, admin: Actor, url: str) -> None:
        self.shop, self.url, self.issued = shop, url, 0
        self.destination = manage.add("invoices", "sqs", sandbox.settings("sqs", "invoices") | SETTINGS, admin)
        self.token = tokens.add("billing", "consumer", admin)
        self.queue, self.sqs = sandbox.queue_url("invoices"), boto3.client("sqs", endpoint_url=sandbox.url)
        logging.getLogger(consumer.log.name).disabled = True  # Its failures are meant, and show on the dashboard.
        self.issue(3 * SPOILT_EVERY)

    def issue(self, count: int = 1) -> None:
        invoices = []
        for order in self.shop.orders(count, timezone.now()):
            self.issued += 1
            tax_code = "standard" if self.issued % SPOILT_EVERY else "STD"
            invoices.append({name: order[name] for name in ("id", "order_number", "total")} | {"tax_code": tax_code})
        send_in(stream(self.destination, "api", "checkout"), invoices)

    def consume(self) -> None:
        messages: list[dict[str, Any]] = []
        asked = {"QueueUrl": self.queue, "MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"]}
        while len(messages) < 1000 and (received := self.sqs.receive_message(**asked).get("Messages")):
            messages += received
            # Messages that will fail are deleted too, as if they had gone to a dead-letter queue.
            handles = [{"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(received)]
            self.sqs.delete_message_batch(QueueUrl=self.queue, Entries=handles)
        consumer.process(lambda_event(messages), None, book, partial=True, url=self.url, token=self.token)
