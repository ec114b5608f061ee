"""Happy paths against moto, which was written without regard to our sandbox."""

from decimal import Decimal

import pytest
from boto3.dynamodb.types import TypeDeserializer

from ledger import payloads
from ledger.consumer import unwrap
from ledger.providers.aws import make_client
from ledger.providers.base import Verdict
from tests.providers.kinds import body, build, entry, make, send, verdicts

BODIES = [body("a", "Zoë 🧾 <&>"), body("b")]
SUCCEEDED = [Verdict.SUCCEEDED] * 2


def queue(moto, name):
    """Its URL, its ARN, and a function that receives from it."""
    sqs = make_client("sqs", moto)
    url = sqs.create_queue(QueueName=name, Attributes={"FifoQueue": "true"} if ".fifo" in name else {})["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    options = {"QueueUrl": url, "MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"]}
    return url, arn, lambda: sqs.receive_message(**options)["Messages"]


@pytest.mark.parametrize("suffix", ["", ".fifo"])
@pytest.mark.parametrize("kind", ["sqs", "sns"])
def test_messages_arrive_with_their_attributes(moto, kind, suffix):
    url, arn, receive = queue(moto, f"{kind}{suffix}")
    target = {"queue_url": url}
    if kind == "sns":
        sns = make_client("sns", moto)
        topic = sns.create_topic(Name=f"topic{suffix}", Attributes={"FifoTopic": "true"} if suffix else {})["TopicArn"]
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes={"RawMessageDelivery": "true"})
        target = {"topic_arn": topic}
    provider = build(kind, moto | target | {"attributes": "Ref=$.id", "group_field": "id" if suffix else ""})
    # moto cannot pass a binary attribute from a topic to a queue.
    blob = {"blob": {"DataType": "Binary", "BinaryValue": "AP8="}} if kind == "sqs" else {}
    assert verdicts(provider.send([entry(provider, text, attributes=blob) for text in BODIES])) == SUCCEEDED
    messages = receive()
    assert [message["Body"] for message in messages] == BODIES
    assert messages[0]["MessageAttributes"] == {
        "Ref": {"DataType": "String", "StringValue": "a"},
        **{name: {"DataType": "Binary", "BinaryValue": b"\x00\xff"} for name in blob},
    }


def test_kinesis(moto):
    kinesis = make_client("kinesis", moto)
    kinesis.create_stream(StreamName="orders", ShardCount=1)
    assert verdicts(send(build("kinesis", moto | {"stream": "orders"}), *BODIES)) == SUCCEEDED
    shard = {"StreamName": "orders", "ShardId": "shardId-000000000000", "ShardIteratorType": "TRIM_HORIZON"}
    records = kinesis.get_records(ShardIterator=kinesis.get_shard_iterator(**shard)["ShardIterator"])["Records"]
    assert [record["Data"].decode() for record in records] == BODIES


def test_firehose(moto):
    s3 = make_client("s3", moto)
    s3.create_bucket(Bucket="lake")
    bucket = {"RoleARN": "arn:aws:iam::123456789012:role/firehose", "BucketARN": "arn:aws:s3:::lake"}
    make_client("firehose", moto).create_delivery_stream(
        DeliveryStreamName="orders", ExtendedS3DestinationConfiguration=bucket
    )
    assert verdicts(send(build("firehose", moto | {"stream": "orders"}), *BODIES)) == SUCCEEDED
    [stored] = s3.list_objects_v2(Bucket="lake")["Contents"]
    assert s3.get_object(Bucket="lake", Key=stored["Key"])["Body"].read().decode().splitlines() == BODIES


def test_eventbridge(moto):
    events, (_, arn, receive) = make_client("events", moto), queue(moto, "events")
    events.create_event_bus(Name="orders")
    events.put_rule(Name="all", EventBusName="orders", EventPattern='{"source": ["shop"]}')
    events.put_targets(Rule="all", EventBusName="orders", Targets=[{"Id": "queue", "Arn": arn}])
    provider = build("eventbridge", moto | {"bus": "orders", "source": "shop", "detail_type": "Order placed"})
    assert verdicts(send(provider, *BODIES)) == SUCCEEDED
    assert [payloads.dump(payloads.parse(message["Body"])["detail"]) for message in receive()] == BODIES


@pytest.mark.parametrize("kind", ["sns", "eventbridge"])
def test_envelopes_are_unwrapped_and_have_the_fields_of_the_sandboxs(moto, sandbox, kind):
    name = f"wrapped-{kind}"
    _, arn, receive = queue(moto, name)
    if kind == "sns":
        sns = make_client("sns", moto)
        target = {"topic_arn": sns.create_topic(Name=name)["TopicArn"]}
        sns.subscribe(TopicArn=target["topic_arn"], Protocol="sqs", Endpoint=arn)
    else:
        events, target = make_client("events", moto), {"bus": name, "source": "shop", "detail_type": "Order placed"}
        events.create_event_bus(Name=name)
        events.put_rule(Name="all", EventBusName=name, EventPattern='{"source": ["shop"]}')
        events.put_targets(Rule="all", EventBusName=name, Targets=[{"Id": "queue", "Arn": arn}])
    sandbox.subscribe("orders", "inbox")
    providers = build(kind, moto | target), make(sandbox, kind)
    replies = [provider.send([entry(provider, BODIES[0], receipt="receipt-1")]) for provider in providers]
    envelopes = [unwrap(text) for text in (receive()[0]["Body"], *sandbox.accepted("inbox"))]
    for envelope, reply in zip(envelopes, replies, strict=True):
        assert (envelope.service, envelope.token, envelope.id) == (kind, "receipt-1", reply.results[0].message_id)
        assert payloads.parse(envelope.payload) == payloads.parse(BODIES[0])
    # moto leaves out the account, which AWS documents.
    assert envelopes[0].fields.keys() - {"Subject"} == envelopes[1].fields.keys() - {"account"}


def test_dynamodb(moto):
    dynamodb = make_client("dynamodb", moto)
    dynamodb.create_table(
        TableName="orders",
        KeySchema=[{"AttributeName": "shop", "KeyType": "HASH"}, {"AttributeName": "n", "KeyType": "RANGE"}],
        AttributeDefinitions=[
            {"AttributeName": "n", "AttributeType": "N"},
            {"AttributeName": "shop", "AttributeType": "S"},
        ],
        BillingMode="PAY_PER_REQUEST",
    )
    provider = build("dynamodb", moto | {"table": "orders"})
    texts = [f'{{"shop":"a","n":{n},"lines":[{{"net":0.10000000000000000001}},null,true]}}' for n in (1, 2, 3)]
    entries = [entry(provider, text) for text in texts]
    assert verdicts(provider.send(entries[:2])) == SUCCEEDED
    assert provider.find(entries) == [True, True, False]
    stored = TypeDeserializer().deserialize({"M": dynamodb.scan(TableName="orders")["Items"][0]})
    assert stored == {"shop": "a", "n": 1, "lines": [{"net": Decimal("0.10000000000000000001")}, None, True]}
