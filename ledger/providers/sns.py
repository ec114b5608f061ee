"""Amazon SNS, standard and FIFO, through PublishBatch."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ledger.consumer import unwrap
from ledger.providers import aws_query, checks
from ledger.providers.base import Contract, Entry, Message
from ledger.providers.fields import pattern_field
from ledger.providers.messaging import Messaging, MessagingSettings
from ledger.providers.transport import Response

DEFAULT_BYTES = 262_144
SUBJECT = "AWS.Subject"  # The attribute that keeps a dead letter's subject. AWS lets no real one start so.


class SnsSettings(MessagingSettings):
    target = "topic_arn"
    field_order = [target]

    topic_arn = pattern_field(
        r"arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+(\.fifo)?",
        "Give the topic's whole ARN, such as arn:aws:sns:us-east-1:123456789012:orders.",
        label="Topic ARN",
        help_text="Such as arn:aws:sns:us-east-1:123456789012:orders",
    )


class Sns(Messaging):
    label = "Amazon SNS"
    service = "sns"
    method = "publish_batch"
    body_key = "Message"
    Settings = SnsSettings
    target_settings = ("topic_arn", "region", "endpoint_url")

    def declare(self) -> Contract:
        limit = self.facts.get("max_message_bytes", DEFAULT_BYTES)
        return self.terms("PublishBatch", limit, limit)

    def inspect(self) -> dict[str, Any]:
        attributes = self.ask("get_topic_attributes", "Attributes", TopicArn=self.target)
        limit = checks.text(attributes.get("MaximumMessageSize"))
        return {"max_message_bytes": int(limit) if limit.isdecimal() else DEFAULT_BYTES}

    def prepare(self, message: Message) -> Entry:
        if (envelope := unwrap(message.body)) and envelope.fields.get("TopicArn") == self.target:
            raise checks.already_wrapped("topic", "Message")
        if not (message.attributes and SUBJECT in message.attributes):
            return super().prepare(message)
        attributes = dict(message.attributes)
        subject = attributes.pop(SUBJECT)["StringValue"]
        entry = super().prepare(replace(message, attributes=attributes))
        entry.wire["Subject"] = subject
        return entry

    @property
    def address(self) -> dict[str, Any]:
        return {"TopicArn": self.target}

    def encode(self, entries: Sequence[Entry]) -> bytes:
        fields = {"Action": "PublishBatch", "Version": "2010-03-31", "TopicArn": self.target}
        for position, entry in enumerate(entries):
            member = f"PublishBatchRequestEntries.member.{position + 1}."
            fields[member + "Id"] = str(position)
            for name, value in entry.wire.items():
                if name == "MessageAttributes":
                    fields.update(aws_query.attribute_fields(member + name, value))
                else:
                    fields[member + name] = value
        return aws_query.form(fields)

    def decode(self, response: Response) -> dict[str, Any]:
        lists = aws_query.lists_in(response.body, "PublishBatchResult")
        for item in lists.get("Failed", ()):
            item["SenderFault"] = item.get("SenderFault") == "true"
        return lists
