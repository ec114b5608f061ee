"""A dead letter, opened: what was first sent, apart from any envelope that the destination put around it."""

from base64 import b64decode
from contextlib import suppress

import msgspec
from msgspec import Struct

from ledger.consumer import Envelope, unwrap
from ledger.errors import Flaw
from ledger.models import Destination
from ledger.providers import eventbridge, sns
from ledger.providers.base import RECEIPT_ATTRIBUTE, Attributes
from ledger.sources.sqs_reader import QueueMessage

CODE = "DeadLetter"
MOVED = "It was moved to the dead-letter queue"
ERROR_ATTRIBUTES = ("ErrorMessage", "ERROR_MESSAGE")  # As Lambda and EventBridge name them.


class Letter(Struct):
    message: QueueMessage
    payload: str
    attributes: Attributes
    token: str  # Its receipt token, if it has one.
    sent_id: str  # The ID that its sender was given.
    respaced: bool = False  # EventBridge may have changed how its JSON is written.
    flaw: Flaw | None = None  # Why the destination cannot send it as it first was.

    @property
    def why(self) -> str:
        """Why it is dead, as far as it says."""
        attributes = self.message.attributes
        for name in ERROR_ATTRIBUTES:
            if error := attributes.get(name, {}).get("StringValue"):
                return error
        queue = self.message.system.dead_letter_queue_source_arn.rpartition(":")[2]
        return f"{MOVED} from {queue}." if queue else f"{MOVED}."


class _Attribute(Struct, rename="pascal"):
    """As an SNS envelope writes one."""

    type: str
    value: str


def opened(message: QueueMessage, destination: Destination) -> Letter:
    """Takes off an envelope only if the destination would put it on again. Any other's reader expects to get it."""
    envelopes, body = [], message.body
    while envelope := unwrap(body):
        envelopes.append(envelope)
        body = envelope.payload
    attributes = message.attributes
    tokens = (attributes.get(RECEIPT_ATTRIBUTE, {}).get("StringValue"), *(each.token for each in envelopes))
    letter = Letter(message, message.body, attributes, next(filter(None, tokens), ""), message.message_id)
    provider, events = destination.provider, [each for each in envelopes if each.service == "eventbridge"]
    if isinstance(provider, sns.Sns) and envelopes and envelopes[0].service == "sns":
        with suppress(ValueError):  # SNS did not write this one.
            _open_notification(letter, envelopes[0])
    elif isinstance(provider, eventbridge.EventBridge) and events:
        _open_event(letter, events[0], provider)
    return letter


def _open_notification(letter: Letter, envelope: Envelope) -> None:
    attributes: Attributes = {}
    for name, each in msgspec.convert(envelope.fields.get("MessageAttributes", {}), dict[str, _Attribute]).items():
        binary = each.type.startswith("Binary") and b64decode(each.value, validate=True)
        attributes[name] = {"DataType": each.type, "BinaryValue" if binary else "StringValue": each.value}
    if subject := msgspec.convert(envelope.fields.get("Subject"), str | None):
        attributes[sns.SUBJECT] = {"DataType": "String", "StringValue": subject}
    msgspec.json.encode(attributes)  # Raises for half of a surrogate pair.
    letter.payload, letter.attributes, letter.sent_id = envelope.payload, attributes, envelope.id


def _open_event(letter: Letter, envelope: Envelope, bus: eventbridge.EventBridge) -> None:
    letter.payload, letter.sent_id, letter.respaced = envelope.payload, envelope.id, True
    letter.attributes |= eventbridge.resources_attribute(envelope.fields["resources"])
    if not bus.sends_like(envelope):
        words = "The event has another source or detail type than the destination's, which it would be sent with."
        letter.flaw = Flaw("OtherEvent", words)
