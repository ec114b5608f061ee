"""The sandbox, as a plain boto3 client sees it."""

import threading

import pytest
from botocore.exceptions import ClientError, ConnectionClosedError, EndpointConnectionError

from ledger.providers.aws import make_client
from ledger.sandbox import Sandbox, marker


class Queue:
    def __init__(self, sandbox, name="orders"):
        self.sqs, self.url = make_client("sqs", sandbox.settings()), sandbox.queue_url(name)

    def send(self, *bodies, **more):
        entries = [{"Id": str(n), "MessageBody": body, **more} for n, body in enumerate(bodies)]
        return failures(self.sqs.send_message_batch(QueueUrl=self.url, Entries=entries))

    def receive(self, **options):
        everything = {
            "MaxNumberOfMessages": 10,
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        }
        return self.sqs.receive_message(QueueUrl=self.url, **everything | options).get("Messages", [])

    def delete(self, *messages):
        return failures(self.sqs.delete_message_batch(QueueUrl=self.url, Entries=handles(messages)))

    def hide(self, seconds, *messages):
        entries = handles(messages, VisibilityTimeout=seconds)
        return failures(self.sqs.change_message_visibility_batch(QueueUrl=self.url, Entries=entries))


def handles(messages, **more):
    return [{"Id": str(n), "ReceiptHandle": message["ReceiptHandle"], **more} for n, message in enumerate(messages)]


def failures(response):
    return {int(item["Id"]): item["Code"] for item in response.get("Failed", [])}


@pytest.fixture
def queue(sandbox):
    return Queue(sandbox)


def test_a_rule_can_fire_a_number_of_times_in_all_or_for_each_body(sandbox, queue):
    sandbox.rule("retryable", "a", times=1)
    sandbox.rule("permanent", "b", each=1, code="NoSuchCountry")
    sandbox.rule("permanent", target="other")
    assert queue.send("a1", "a2", "b1", "b2") == {0: "InternalError", 2: "NoSuchCountry", 3: "NoSuchCountry"}
    assert queue.send("a1", "b1", "b3") == {2: "NoSuchCountry"}
    assert sandbox.accepted() == ["a2", "a1", "b1"]


def test_a_marker_fires_once_or_always(sandbox, queue):
    bodies = marker("retryable"), marker("permanent", once=False)
    assert (list(queue.send(*bodies)), list(queue.send(*bodies))) == ([0, 1], [1])
    with pytest.raises(ConnectionClosedError):
        queue.send(marker("drop"))
    assert sandbox.accepted(start=1) == [marker("drop")]


def test_random_faults_follow_the_seed():
    def run(seed):
        with Sandbox(seed=seed) as sandbox:
            sandbox.rule("retryable", rate=0.5)
            return Queue(sandbox).send(*"abcdefghij")

    assert run(1) == run(1) != run(2)


def test_a_misspelt_fault_is_an_error(sandbox):
    with pytest.raises(ValueError, match="no fault called 'dorp'"):
        sandbox.rule("dorp")


def test_breaches_are_refused_and_counted(sandbox, queue):
    assert queue.send("fine", "\x00") == {1: "InvalidMessageContents"}
    with pytest.raises(ClientError, match="TooManyEntriesInBatchRequest"):
        queue.send(*"abcdefghijk")
    with pytest.raises(ClientError, match="MissingParameter"):
        Queue(sandbox, "orders.fifo").send("no group")
    assert (sandbox.stats()["breaches"], sandbox.accepted()) == (3, ["fine"])


def test_a_missing_queue_raises_boto3s_own_exception(sandbox):
    queue = Queue(sandbox, "missing")
    with pytest.raises(queue.sqs.exceptions.QueueDoesNotExist):
        queue.send("a")


def test_only_the_newest_handle_deletes(sandbox, queue):
    sandbox.put("orders", "a")
    [old] = queue.receive()
    assert queue.receive() == []
    assert queue.hide(0, old) == {}
    [new] = queue.receive()
    assert new["Attributes"]["ApproximateReceiveCount"] == "2"
    assert queue.hide(60, old) == {0: "AWS.SimpleQueueService.MessageNotInflight"}
    assert (queue.delete(old), sandbox.remaining()) == ({}, ["a"])
    assert (queue.delete(new), sandbox.remaining()) == ({}, [])


def test_a_delete_can_fail_for_one_entry(sandbox, queue):
    sandbox.put("orders", "a", "b")
    sandbox.rule("retryable", "b", operation="DeleteMessageBatch")
    assert queue.delete(*queue.receive(), {"ReceiptHandle": "x"}) == {1: "InternalError", 2: "ReceiptHandleIsInvalid"}
    assert sandbox.remaining() == ["b"]


def test_a_fifo_group_waits_for_its_message_in_flight(sandbox):
    queue = Queue(sandbox, "orders.fifo")
    sandbox.put("orders.fifo", "a1", "a2", group="a")
    sandbox.put("orders.fifo", "b1", group="b")
    [first] = queue.receive(MaxNumberOfMessages=1)
    assert [message["Body"] for message in queue.receive()] == ["b1"]
    queue.delete(first)
    assert [message["Body"] for message in queue.receive()] == ["a2"]


def test_fifo_forgets_a_token_after_its_window(sandbox):
    queue = Queue(sandbox, "orders.fifo")
    queue.send("first", "repeat", MessageGroupId="g", MessageDeduplicationId="t")
    sandbox.configure("orders.fifo", dedup_window=0)
    queue.send("late", MessageGroupId="g", MessageDeduplicationId="t")
    assert sandbox.accepted("orders.fifo") == ["first", "late"]


def test_a_dead_letter_names_its_source_and_keeps_its_attributes(sandbox, queue):
    sandbox.put(
        "orders", "a", dead_letter_source="live", attributes={"b": {"DataType": "Binary", "BinaryValue": "AA=="}}
    )
    [message] = queue.receive()
    assert message["Attributes"]["DeadLetterQueueSourceArn"].endswith(":live")
    assert message["MessageAttributes"]["b"]["BinaryValue"] == b"\0"


def test_a_long_poll_waits_for_a_message(sandbox, queue):
    threading.Timer(0.1, sandbox.put, ["orders", "late"]).start()
    assert [message["Body"] for message in queue.receive(WaitTimeSeconds=9)] == ["late"]


def test_a_process_is_controlled_in_the_same_way_even_while_it_is_down():
    with Sandbox.process() as started:
        sandbox, queue = Sandbox.at(started.url), Queue(started)
        sandbox.outage("down")
        with pytest.raises(EndpointConnectionError):
            queue.send("a")
        sandbox.clear()
        queue.send("b")
        assert sandbox.accepted() == ["b"]
    with pytest.raises(ConnectionRefusedError):
        sandbox.stats()
