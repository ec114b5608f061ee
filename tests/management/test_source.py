"""The source command, and sources in real processes and against moto."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

from ledger.destinations.pairing import same_queue
from ledger.maintenance.verify import verify
from ledger.models import Activity, Record, Source, SourceMessage
from ledger.providers.aws import make_client
from tests.support.sources import body, turn


def run(*arguments, **settings):
    call_command(*arguments, *(f"{key}={value}" for key, value in settings.items()), stdout=(printed := io.StringIO()))
    return printed.getvalue()


@pytest.mark.parametrize(
    ("queue", "settings", "why"),
    [
        ("orders", {}, "would read the queue that orders sends to"),
        ("inbox", {}, "The source inbox already reads this queue"),
        ("missing", {}, "could not be checked: The queue does not exist"),
        ("other", {"acknowledge": "completed"}, "needs receipts=true on orders"),
        ("other", {"acknowledge": "never"}, "Choose recorded, succeeded or completed"),
        ("other", {"deadletter": "true"}, "Did you mean dead_letter"),
        ("other", {"endpoint_url": ""}, "give its server's address"),
    ],
)
def test_a_bad_source_is_refused_with_the_reason(destination, sandbox, queue, settings, why):
    destination()
    run("source", "add", "inbox", "orders", **sandbox.settings("sqs", "inbox"))
    with pytest.raises(CommandError, match=why):
        run("source", "add", "second", "orders", **sandbox.settings("sqs", queue) | settings)
    assert Source.objects.count() == 1


def test_one_queue_is_known_by_any_of_its_urls():
    usual = {"queue_url": "https://sqs.eu-west-1.amazonaws.com/123456789012/orders"}
    assert same_queue(usual, {"queue_url": "https://eu-west-1.queue.amazonaws.com/123456789012/orders/"})
    assert not same_queue(usual, {"queue_url": "https://sqs.us-east-1.amazonaws.com/123456789012/orders"})
    local = {"queue_url": "http://localhost:1/1/orders"}
    assert same_queue(local, {"queue_url": "http://127.0.0.1:1/1/orders"})
    assert not same_queue(local, {"queue_url": "http://localhost:2/1/orders"})


def test_a_destination_cannot_change_from_under_its_source(destination, sandbox):
    destination(receipts=True)
    run("source", "add", "inbox", "orders", **sandbox.settings("sqs", "inbox"), acknowledge="completed")
    with pytest.raises(CommandError, match="needs receipts=true"):
        run("destination", "set", "orders", receipts="false")
    with pytest.raises(CommandError, match="swallow its records"):
        run("destination", "set", "orders", queue_url=sandbox.queue_url("inbox"))


def test_a_source_is_changed_paused_and_removed(destination, sandbox):
    destination()
    run("source", "add", "inbox", "orders", **sandbox.settings("sqs", "inbox"))
    run("source", "set", "inbox", max_in_flight=1)
    assert "max_in_flight=1\n" in run("source", "show", "inbox")
    with pytest.raises(CommandError, match="queue_url cannot change"):
        run("source", "set", "inbox", queue_url=sandbox.queue_url("other"))
    run("source", "pause", "inbox")
    assert "paused it." in run("source", "list")
    run("source", "resume", "inbox")
    sandbox.put("inbox", body("a"))
    turn(Source.objects.get())
    with pytest.raises(CommandError, match="1 message would stay"):
        run("source", "remove", "inbox")
    run("source", "remove", "inbox", "--yes")
    assert "no sources yet" in run("source", "list")
    assert (Record.objects.count(), sandbox.remaining("inbox")) == (1, [body("a")])
    assert not SourceMessage.objects.filter(deleted_at=None).exists()
    verbs = Activity.objects.filter(verb__startswith="source").order_by("id").values_list("verb", flat=True)
    assert [verb.removeprefix("source_") for verb in verbs] == ["added", "changed", "paused", "resumed", "removed"]
    assert verify() == []


@pytest.mark.slow
def test_a_kill_between_commit_and_delete_loses_and_repeats_nothing(installation, sandbox):
    installation.migrate()
    installation.add_destination("orders", "sqs", **sandbox.settings())
    pairs = [f"{key}={value}" for key, value in sandbox.settings("sqs", "inbox").items()]
    installation.run("source", "add", "inbox", "orders", *pairs)
    bodies = [body(n) for n in range(10)]
    sandbox.put("inbox", *bodies)
    sandbox.rule("reset", operation="DeleteMessageBatch")
    first = installation.start("drain")
    installation.wait_until(lambda: sandbox.stats()["calls.DeleteMessageBatch"])
    first.kill()
    assert sandbox.remaining("inbox") == bodies
    sandbox.clear()
    installation.run("drain")
    assert (sandbox.accepted(), sandbox.remaining("inbox")) == (bodies, [])
    assert "balances: 10 records" in installation.run("verify").stdout


def test_a_fifo_queue_is_relayed_on_moto(transactional_db, moto):
    sqs = make_client("sqs", moto)
    inbox, outbox = (
        sqs.create_queue(QueueName=name, Attributes={"FifoQueue": "true"})["QueueUrl"]
        for name in ("relay-in.fifo", "relay-out.fifo")
    )
    attributes = {
        "blob": {"DataType": "Binary", "BinaryValue": b"\0\xff"},
        "count": {"DataType": "Number", "StringValue": "3"},
    }
    bodies = [body("a", "Zoë <&>"), "plain 🧾", body("c")]
    for n, text in enumerate(bodies):
        options = {"MessageGroupId": "g", "MessageDeduplicationId": str(n), "MessageAttributes": attributes}
        sqs.send_message(QueueUrl=inbox, MessageBody=text, **options)
    run("destination", "add", "orders", "sqs", queue_url=outbox, group_field="note", **moto)
    run("source", "add", "inbox", "orders", queue_url=inbox, **moto)
    run("drain")
    asked = {"MessageAttributeNames": ["All"], "MessageSystemAttributeNames": ["All"], "MaxNumberOfMessages": 10}
    arrived = sqs.receive_message(QueueUrl=outbox, **asked)["Messages"]
    assert [(m["Body"], m["MessageAttributes"], m["Attributes"]["MessageGroupId"]) for m in arrived] == [
        (text, attributes, "g") for text in bodies
    ]
    left = sqs.get_queue_attributes(QueueUrl=inbox, AttributeNames=["All"])["Attributes"]
    assert (left["ApproximateNumberOfMessages"], left["ApproximateNumberOfMessagesNotVisible"]) == ("0", "0")
    assert verify() == []


@pytest.mark.slow
def test_motos_redrive_brings_our_message_back_as_a_consumer_failure(transactional_db, moto, submit):
    sqs = make_client("sqs", moto)
    dead = sqs.create_queue(QueueName="redrive-dead")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=dead, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})
    queue = sqs.create_queue(QueueName="redrive", Attributes={"RedrivePolicy": policy})["QueueUrl"]
    run("destination", "add", "orders", "sqs", queue_url=queue, **moto)
    run("source", "add", "dead", "orders", queue_url=dead, dead_letter="true", **moto)
    run("source", "pause", "dead")
    submit(Source.objects.get().destination, [body("a")])
    run("drain")
    while sqs.receive_message(QueueUrl=queue, VisibilityTimeout=0, WaitTimeSeconds=1).get("Messages"):
        pass
    run("source", "resume", "dead")
    run("drain")
    assert list(Record.objects.values_list("consumer", "error_code")) == [("failed", "DeadLetter")]
    assert verify() == []
