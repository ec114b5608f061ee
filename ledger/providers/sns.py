"""Amazon SNS, standard and FIFO, through PublishBatch."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ledger.consumer import unwrap
from ledger.providers import checks
from ledger.providers.base import Contract, Entry, Message
from ledger.providers.fields import pattern_field
from ledger.providers.messaging import Messaging, MessagingSettings, attribute_value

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

    def request(self, entries: Sequence[Entry]) -> Any:
        batch = [{"Id": str(position), **entry.wire} for position, entry in enumerate(entries)]
        for item in batch:
            if attributes := item.get("MessageAttributes"):
                item["MessageAttributes"] = {name: _for_boto3(value) for name, value in attributes.items()}
        return self.client.publish_batch(TopicArn=self.target, PublishBatchRequestEntries=batch)


def _for_boto3(attribute: dict[str, str]) -> dict[str, Any]:
    """The attribute with any binary value as bytes, since boto3 applies base64 itself."""
    return {**attribute, "BinaryValue": attribute_value(attribute)} if "BinaryValue" in attribute else attribute
