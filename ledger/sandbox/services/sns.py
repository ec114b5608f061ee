"""SNS, which takes form-encoded requests and answers in XML."""

import json
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from ledger.sandbox.services.messaging import send_batch
from ledger.sandbox.services.sqs import sequence_number
from ledger.sandbox.wire import Response, Service
from ledger.sandbox.world import REGION, Call, Json, Refusal, Stored

DEFAULT_BYTES = 262_144


def parse(body: bytes) -> Json:
    """Makes `A.member.1.B=x` into nested dictionaries."""
    params: Json = {}
    for name, value in parse_qsl(body.decode(), keep_blank_values=True):
        *steps, last = name.split(".")
        node = params
        for step in steps:
            node = node.setdefault(step, {})
        node[last] = value
    return params


def publish_batch(call: Call) -> Json:
    entries = list((call.params["PublishBatchRequestEntries"] or {}).get("member", {}).values())
    for entry in entries:
        if attributes := entry.get("MessageAttributes"):
            entry["MessageAttributes"] = {pair["Name"]: pair["Value"] for pair in attributes["entry"].values()}
    limit = call.target.max_bytes or DEFAULT_BYTES
    before = len(call.target.accepted)
    lists = send_batch(call, entries, "Message", "", limit, lambda e, new, _: {"Id": e["Id"], "MessageId": new.id})
    for stored in call.target.accepted[before:] if call.target.subscribers else ():
        call.forward(stored, notification(call.params["TopicArn"], stored))
    return {"Successful": [], "Failed": []} | lists


def notification(topic: str, stored: Stored) -> str:
    """The envelope that a queue gets without raw delivery. A FIFO topic's has a sequence number and no signature."""
    site = f"https://sns.{REGION}.amazonaws.com"
    fields: Json = {"Type": "Notification", "MessageId": stored.id, "TopicArn": topic, "Message": stored.body}
    fields["Timestamp"] = datetime.fromtimestamp(stored.at, UTC).isoformat("T", "milliseconds").replace("+00:00", "Z")
    if stored.token:
        fields["SequenceNumber"] = sequence_number(stored)
    else:
        fields |= {"SignatureVersion": "1", "Signature": "c2FuZGJveA==", "SigningCertURL": f"{site}/sandbox.pem"}
    fields["UnsubscribeURL"] = f"{site}/?Action=Unsubscribe&SubscriptionArn={topic}:{stored.id}"
    if stored.attributes:
        fields["MessageAttributes"] = {
            name: {"Type": value["DataType"], "Value": value.get("StringValue") or value["BinaryValue"]}
            for name, value in stored.attributes.items()
        }
    return json.dumps(fields, ensure_ascii=False, indent=2, separators=(",", " : "))


def get_topic_attributes(call: Call) -> Json:
    attributes = {"TopicArn": call.params["TopicArn"], "MaximumMessageSize": call.target.max_bytes}
    pairs = [f"<entry>{xml({'key': key, 'value': value})}</entry>" for key, value in attributes.items() if value]
    return {"Attributes": "".join(pairs).encode()}


def xml(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(f"<{name}>{xml(child)}</{name}>" for name, child in value.items())
    if isinstance(value, list):
        return "".join(xml({"member": child}) for child in value)
    if isinstance(value, bytes):  # Already XML.
        return value.decode()
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def reply(call: Call, document: Json) -> Response:
    content = {f"{call.operation}Result": document, "ResponseMetadata": {"RequestId": call.world.new_id()}}
    return Response(200, xml({f"{call.operation}Response": content}).encode(errors="replace"))


def error(refusal: Refusal) -> Response:
    content = {"Error": {"Code": refusal.code, "Message": refusal.message}}
    return Response(refusal.status, xml({"ErrorResponse": content}).encode(errors="replace"))


SERVICE = Service(
    target=lambda params: params["TopicArn"].rpartition(":")[2],
    sends={"PublishBatch": publish_batch},
    reads={"GetTopicAttributes": get_topic_attributes},
    errors={
        "throttle": (400, "Throttling", "Rate exceeded."),
        "refuse": (400, "InvalidParameter", "An entry in the batch is not valid."),
        "denied": (403, "AuthorizationError", "These credentials are not allowed to use the topic."),
        "bad_credentials": (403, "InvalidClientTokenId", "The security token is not valid."),
        "missing": (404, "NotFound", "The topic does not exist."),
    },
    reply=reply,
    error=error,
)
