"""SQS: sending, and receiving as a source queue or a consumer does."""

import struct
import time
from collections.abc import Callable
from hashlib import md5

from ledger.sandbox.faults import Rule
from ledger.sandbox.services.messaging import check_ids, failure, send_batch, two_lists, value_of
from ledger.sandbox.wire import Response, Service, json_error, waited
from ledger.sandbox.world import ACCOUNT, REGION, Call, Json, NotYet, Refusal, Stored, World, answer

MAX_BYTES = 1_048_576
LEGACY = "AWS.SimpleQueueService."
BAD_HANDLE = Rule("permanent", code="ReceiptHandleIsInvalid", message="The receipt handle is not valid.")


def arn(name: str) -> str:
    return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"


def put(
    world: World,
    name: str,
    body: str,
    group: str = "",
    attributes: Json | None = None,
    dead_letter_source: str = "",
    trace: str = "",
) -> str:
    stored = Stored(world.new_id(), body, time.time(), group, "", attributes, dead_letter_source, trace)
    world.target(name).queue[stored.id] = stored
    return stored.id


def attributes_md5(attributes: Json) -> str:
    digest = md5()
    for name in sorted(attributes):
        kind, value = attributes[name]["DataType"].encode(), value_of(attributes[name])
        layout = f">I{len(name)}sI{len(kind)}sBI{len(value)}s"
        transport = 2 if kind.startswith(b"Binary") else 1
        digest.update(struct.pack(layout, len(name), name.encode(), len(kind), kind, transport, len(value), value))
    return digest.hexdigest()


def sequence_number(stored: Stored) -> str:
    return str(10**19 + int(stored.id[-12:], 16))


def sent(entry: Json, stored: Stored, rule: Rule | None) -> Json:
    result = {"Id": entry["Id"], "MessageId": stored.id}
    result["MD5OfMessageBody"] = md5(entry["MessageBody"].encode()).hexdigest()
    if attributes := entry.get("MessageAttributes"):
        result["MD5OfMessageAttributes"] = attributes_md5(attributes)
    if rule and rule.fault == "bad_checksum":
        result["MD5OfMessageAttributes" if attributes else "MD5OfMessageBody"] = "0" * 32
    if stored.token:
        result["SequenceNumber"] = sequence_number(stored)
    return result


def send_message_batch(call: Call) -> Json:
    return send_batch(call, call.params["Entries"], "MessageBody", LEGACY, MAX_BYTES, sent)


def send_message(call: Call) -> Json:
    lists = send_batch(call, [call.params | {"Id": "0"}], "MessageBody", LEGACY, MAX_BYTES, sent)
    for failed in lists.get("Failed", []):
        raise Refusal(400 if failed["SenderFault"] else 500, failed["Code"], failed["Message"])
    return dict(*lists.get("Successful", []))


def get_queue_attributes(call: Call) -> Json:
    target, now = call.target, time.time()
    hidden = sum(stored.visible_at > now for stored in target.queue.values())
    attributes = {
        "QueueArn": arn(target.name),
        "MaximumMessageSize": str(target.max_bytes or MAX_BYTES),
        "VisibilityTimeout": f"{target.visibility:.0f}",
        "MessageRetentionPeriod": "345600",
        "ApproximateNumberOfMessages": str(len(target.queue) - hidden),
        "ApproximateNumberOfMessagesNotVisible": str(hidden),
    }
    if target.name.endswith(".fifo"):
        attributes |= {"FifoQueue": "true", "ContentBasedDeduplication": "false", "DeduplicationScope": "queue"}
    return {"Attributes": _asked(attributes, call.params.get("AttributeNames", []))}


def receive_message(call: Call) -> Json:
    params, target, now = call.params, call.target, time.time()
    most, fifo = params.get("MaxNumberOfMessages", 1), target.name.endswith(".fifo")
    visibility, wait = params.get("VisibilityTimeout", target.visibility), params.get("WaitTimeSeconds", 0)
    in_range = 1 <= most <= 10 and 0 <= visibility <= 43_200 and 0 <= wait <= 20
    call.require(in_range, "InvalidParameterValue", "The count, the visibility or the wait is out of range.")
    messages: list[Json] = []
    busy_groups = set()
    # Only a FIFO queue need look at the messages in flight, of which a busy consumer has thousands.
    for stored in target.queue.values() if fifo else (s for s in target.queue.values() if s.visible_at <= now):
        if stored.visible_at > now:
            busy_groups.add(stored.group)
        elif not (fifo and stored.group in busy_groups):
            stored.receives, stored.visible_at = stored.receives + 1, now + visibility
            messages.append(_received(stored, params, fifo))
            if len(messages) == most:
                break
    if not messages and waited(call) < wait:
        raise NotYet
    return {"Messages": messages} if messages else {}


def _received(stored: Stored, params: Json, fifo: bool) -> Json:
    system = {
        "SenderId": ACCOUNT,
        "SentTimestamp": f"{stored.at * 1000:.0f}",
        "ApproximateReceiveCount": str(stored.receives),
        "MessageGroupId": stored.group,
        "MessageDeduplicationId": stored.token,
        "SequenceNumber": sequence_number(stored) if fifo else "",
        "AWSTraceHeader": stored.trace,
        "DeadLetterQueueSourceArn": stored.dead_letter_source and arn(stored.dead_letter_source),
    }
    attributes = _asked(stored.attributes or {}, params.get("MessageAttributeNames", []))
    message = {
        "MessageId": stored.id,
        "ReceiptHandle": f"{stored.id}/{stored.receives}",
        "Body": stored.body,
        "MD5OfBody": md5(stored.body.encode()).hexdigest(),
        "Attributes": _asked(system, params.get("MessageSystemAttributeNames") or params.get("AttributeNames", [])),
        "MessageAttributes": attributes,
        "MD5OfMessageAttributes": attributes and attributes_md5(attributes),
    }
    return {name: value for name, value in message.items() if value}


def _asked(values: Json, names: list[str]) -> Json:
    every = "All" in names or ".*" in names
    return {name: value for name, value in values.items() if value and (every or name in names)}


def _by_handle(call: Call, act: Callable[[Json, Stored | None], Rule | None]) -> Json:
    """`act` gets the message only if the handle is its newest."""
    entries, queue = call.params["Entries"], call.target.queue
    check_ids(call, entries, LEGACY)
    found = [queue.get(entry["ReceiptHandle"].partition("/")[0]) for entry in entries]

    def handle(entry: Json, stored: Stored | None) -> Json:
        newest = stored and entry["ReceiptHandle"] == f"{stored.id}/{stored.receives}"
        refused = act(entry, stored if newest else None) if "/" in entry["ReceiptHandle"] else BAD_HANDLE
        return failure(entry["Id"], refused) if refused else {"Id": entry["Id"]}

    def one(entry: Json, stored: Stored | None, rule: Rule | None) -> list[Json]:
        return answer(rule, lambda: handle(entry, stored), lambda rule: failure(entry["Id"], rule))

    rules = call.screen([stored.body if stored else "" for stored in found])
    return two_lists(call, [result for results in map(one, entries, found, rules) for result in results])


def delete_message_batch(call: Call) -> Json:
    def delete(entry: Json, stored: Stored | None) -> Rule | None:
        if stored and call.target.name.endswith(".fifo") and stored.visible_at <= time.time():
            return Rule("permanent", code="InvalidParameterValue", message="The receipt handle has expired.")
        if stored:  # With an older handle, SQS may answer with success and delete nothing.
            call.target.queue.pop(stored.id, None)
        return None

    return _by_handle(call, delete)


def change_message_visibility_batch(call: Call) -> Json:
    def change(entry: Json, stored: Stored | None) -> Rule | None:
        if not 0 <= entry["VisibilityTimeout"] <= 43_200:
            return call.breach("InvalidParameterValue", "The visibility is out of range.")
        if not stored or stored.visible_at <= time.time():
            return Rule("permanent", code=f"{LEGACY}MessageNotInflight", message="The message is not in flight.")
        stored.visible_at = time.time() + entry["VisibilityTimeout"]
        return None

    return _by_handle(call, change)


def error(refusal: Refusal) -> Response:
    """SQS names an error twice: by its model's name in the body, and by its older code in a header."""
    name = refusal.code.removeprefix(LEGACY).replace("NonExistentQueue", "QueueDoesNotExist")
    response = json_error(Refusal(refusal.status, f"com.amazonaws.sqs#{name}", refusal.message))
    response.headers["x-amzn-query-error"] = f"{refusal.code};{'Sender' if refusal.status < 500 else 'Receiver'}"
    return response


SERVICE = Service(
    target=lambda params: params["QueueUrl"].rpartition("/")[2],
    sends={"SendMessageBatch": send_message_batch, "SendMessage": send_message},
    reads={"GetQueueAttributes": get_queue_attributes, "ReceiveMessage": receive_message},
    batches={
        "DeleteMessageBatch": delete_message_batch,
        "ChangeMessageVisibilityBatch": change_message_visibility_batch,
    },
    errors={
        "throttle": (403, "RequestThrottled", "Rate exceeded."),
        "refuse": (400, "InvalidParameterValue", "An entry in the batch is not valid."),
        "denied": (403, "AccessDenied", "These credentials are not allowed to use the queue."),
        "bad_credentials": (403, "InvalidClientTokenId", "The security token is not valid."),
        "missing": (400, f"{LEGACY}NonExistentQueue", "The queue does not exist."),
    },
    error=error,
)
