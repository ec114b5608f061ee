"""Our requests, as a proxy on loopback gets them, beside those that boto3 builds and is kept from sending."""

import json
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urlsplit

import boto3
import pytest
import time_machine
from botocore.exceptions import SSLError
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.providers import aws_query, provider_class
from ledger.providers.base import TargetError, Verdict
from ledger.providers.event_loop import run
from ledger.sources.sqs_reader import QueueReader
from tests.providers.kinds import AWS, entry, form
from tests.support.waiting import wait_until
from tests.support.wire import reply

NOW = datetime(2026, 3, 1, 23, 59, 58, tzinfo=UTC)
ACCOUNT = "123456789012"
QUEUE = f"https://sqs.eu-west-1.amazonaws.com/{ACCOUNT}/orders"
TEXT = '{"id": "a", "note": "Zoë & 100% + ~*/=😀"}'
ATTRIBUTES = {"blob": {"DataType": "Binary", "BinaryValue": "/wA="}, "n": {"DataType": "Number", "StringValue": "1"}}
# The HTTP client adds the first two to boto3's request. The rest describe the SDK and its retries, and are not signed.
INCIDENTAL = ("host", "accept-encoding", "user-agent", "amz-sdk-invocation-id", "amz-sdk-request")


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(NOW, tick=False) as traveller:
        yield traveller


def case(kind, region="eu-west-1", arn=False):
    """A destination's settings, and the parameters with which boto3 would send TEXT to it twice."""
    china = region.startswith("cn-")

    def name(service, prefix, whole=arn):
        return f"arn:{'aws-cn' if china else 'aws'}:{service}:{region}:{ACCOUNT}:{prefix}orders" if whole else "orders"

    def messages(key):
        attributes = ATTRIBUTES | {"blob": {"DataType": "Binary", "BinaryValue": b"\xff\0"}}
        return [{"Id": n, key: TEXT, "MessageGroupId": "g", "MessageAttributes": attributes} for n in "01"]

    queue = f"https://sqs.{region}.amazonaws.com{'.cn' * china}/{ACCOUNT}/orders"
    topic, stream = name("sns", "", True), name("kinesis", "stream/")
    bus, table = name("events", "event-bus/"), name("dynamodb", "table/")
    item = {name: {"S": value} for name, value in json.loads(TEXT).items()}
    own, parameters = {
        "sqs": ({"queue_url": queue}, {"QueueUrl": queue, "Entries": messages("MessageBody")}),
        "sns": ({"topic_arn": topic}, {"TopicArn": topic, "PublishBatchRequestEntries": messages("Message")}),
        "kinesis": (
            {"stream": stream},
            {"StreamARN" if arn else "StreamName": stream, "Records": [{"Data": TEXT, "PartitionKey": "g"}] * 2},
        ),
        "firehose": ({"stream": "orders"}, {"DeliveryStreamName": "orders", "Records": [{"Data": TEXT + "\n"}] * 2}),
        "eventbridge": (
            {"bus": bus, "source": "shop", "detail_type": "Order"},
            {"Entries": [{"EventBusName": bus, "Source": "shop", "DetailType": "Order", "Detail": TEXT}] * 2},
        ),
        "dynamodb": ({"table": table}, {"RequestItems": {table: [{"PutRequest": {"Item": item}}] * 2}}),
    }[kind]
    return own | {"region": "" if arn else region}, parameters


def stored(kind, own):
    """A provider with these settings as they stand, checked by no form."""
    return provider_class(kind)(own, {"key": [["id", "S"]]})


def send(provider):
    attributes = ATTRIBUTES if provider.service in ("sqs", "sns") else None
    return provider.send([entry(provider, TEXT, group="g", attributes=attributes)] * 2)


class Built(Exception):
    pass


def built_by(client, method, parameters, body=None):
    def stop(request, **_):
        raise Built(request)

    def swap(params, **_):
        params["body"] = body or params["body"]

    client.meta.events.register("before-send", stop)
    client.meta.events.register("before-call", swap)
    with pytest.raises(Built) as built:
        getattr(client, method)(**parameters)
    client.meta.events.unregister("before-call", swap)
    return built.value.args[0]


def assert_same(ours, service, method, parameters, region="eu-west-1", profile=None, endpoint_url=None):
    client = boto3.Session(profile_name=profile).client(service, region, endpoint_url=endpoint_url)
    theirs = built_by(client, method, parameters)
    if service == "sns":
        assert ours.body == theirs.body.encode()
    else:  # Ours has no spaces or needless escapes, so boto3 is then given ours to sign.
        assert json.loads(ours.body) == json.loads(theirs.body)
        theirs = built_by(client, method, parameters, ours.body)
    headers = {
        name.lower(): value if isinstance(value, str) else value.decode() for name, value in theirs.headers.items()
    }
    assert (ours.method, ours.url, ours.headers["host"]) == (theirs.method, theirs.url, urlsplit(theirs.url).netloc)
    assert "Signature=" in ours.headers["authorization"]
    assert without_incidentals(ours.headers) == without_incidentals(headers)


def without_incidentals(headers):
    return {name: value for name, value in headers.items() if name not in INCIDENTAL}


@pytest.mark.parametrize("kind", AWS)
@pytest.mark.parametrize(
    ("region", "arn", "variables"),
    [
        ("eu-west-1", False, {}),
        ("eu-west-1", False, {"AWS_SESSION_TOKEN": "Fwo/abc+def==", "AWS_ACCOUNT_ID": ACCOUNT}),
        ("us-east-2", False, {"AWS_USE_FIPS_ENDPOINT": "true"}),
        ("us-east-2", False, {"AWS_USE_DUALSTACK_ENDPOINT": "true"}),
        ("cn-north-1", False, {}),
        ("cn-north-1", True, {}),
        ("us-east-1", True, {"AWS_ENDPOINT_URL": "https://gateway.example.com:8443/aws"}),
        ("us-west-2", True, {"AWS_DEFAULT_REGION": "us-west-2", "AWS_USE_FIPS_ENDPOINT": "true"}),
    ],
    ids=["plain", "token", "fips", "dual-stack", "china", "china-arn", "configured-endpoint", "fips-arn"],
)
def test_a_batch_call_is_boto3s(proxy, monkeypatch, kind, region, arn, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    own, parameters = case(kind, region, arn)
    provider = stored(kind, own | ({"region": region} if kind == "firehose" else {}))  # Its name is never an ARN.
    proxy.answer = reply(b'{"Name": "orders"}')
    send(provider)
    assert_same(proxy.requests[-1], provider.service, provider.method, parameters, region)
    if kind == "eventbridge":
        assert_same(proxy.requests[0], "events", "describe_event_bus", {"Name": own["bus"]}, region)


def test_a_sources_calls_are_boto3s(proxy, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "Fwo/abc+def==")
    reader = QueueReader({"queue_url": QUEUE})
    proxy.answer = reply(b'{"Attributes": {}}')
    run(reader.receive(10, 30, 1)), run(reader.delete(["h"])), run(reader.extend([("h", 60)])), reader.hidden()
    expected = {
        "receive_message": {"MaxNumberOfMessages": 10, "VisibilityTimeout": 30, "WaitTimeSeconds": 1}
        | {"MessageSystemAttributeNames": ["All"], "MessageAttributeNames": ["All"]},
        "delete_message_batch": {"Entries": [{"Id": "0", "ReceiptHandle": "h"}]},
        "change_message_visibility_batch": {"Entries": [{"Id": "0", "ReceiptHandle": "h", "VisibilityTimeout": 60}]},
        "get_queue_attributes": {"AttributeNames": ["All"]},
    }
    for request, (method, parameters) in zip(proxy.requests, expected.items(), strict=True):
        assert_same(request, "sqs", method, {"QueueUrl": QUEUE} | parameters)


@settings(max_examples=200, derandomize=True)
@given(st.dictionaries(st.text(min_size=1), st.text() | st.text("%25+ =&þÿ")))
def test_a_form_is_encoded_as_the_standard_library_does(fields):
    assert aws_query.form(fields) == urlencode(fields).encode()


def test_each_signature_has_the_time_of_its_request(proxy, clock):
    own, parameters = case("sqs")
    provider = stored("sqs", own)
    for seconds in (0, 1, 2, -3600):  # Over midnight, which changes the key, and then back.
        clock.shift(seconds)
        send(provider)
        assert_same(proxy.requests[-1], "sqs", "send_message_batch", parameters)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "config").write_text(text)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))

    return write


@pytest.fixture
def sts(wire, configure, monkeypatch):
    """A token service, for the profile `sender`. Each hour has credentials of its own."""

    def assume(connection, _):
        now = datetime.now(UTC)
        connection.sendall(
            reply(
                f"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIA{now:%H}</AccessKeyId>
                <SecretAccessKey>secret{now:%H}</SecretAccessKey><SessionToken>token{now:%H}</SessionToken>
                <Expiration>{(now + timedelta(hours=1)).isoformat()}</Expiration></Credentials><AssumedRoleUser>
                <Arn>arn:aws:sts::{ACCOUNT}:assumed-role/sender/s</Arn></AssumedRoleUser></AssumeRoleResult>
                </AssumeRoleResponse>""".encode()
            )
        )

    server = wire()
    server.answer = assume
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", server.url)
    configure(f"""
[profile base]
aws_access_key_id = AKIA1
aws_secret_access_key = secret
[profile sender]
role_arn = arn:aws:iam::{ACCOUNT}:role/sender
source_profile = base
""")
    return server


def signed_by(request):
    return request.headers["authorization"].split("Credential=")[1].split("/")[0]


@pytest.mark.parametrize("kind", AWS)
def test_an_assumed_role_is_used_and_renewed(proxy, sts, clock, kind):
    own, parameters = case(kind)
    provider = stored(kind, own | {"profile": "sender"})
    proxy.answer = reply(b'{"Name": "orders"}')
    for key in ("ASIA23", "ASIA01"):
        send(provider)
        assert signed_by(proxy.requests[-1]) == key
        assert_same(proxy.requests[-1], provider.service, provider.method, parameters, profile="sender")
        clock.shift(7200)


def test_many_destinations_share_their_credentials_and_connections(proxy, sts):
    for number in range(20):
        send(stored("sqs", {"queue_url": f"{QUEUE}{number}", "profile": "sender"}))
    assert (len(proxy.requests), proxy.opened, len(sts.requests)) == (20, 1, 1)


def test_credentials_are_renewed_while_calls_go_on(proxy, sts, clock):
    provider, assume = stored("sqs", {"queue_url": QUEUE, "profile": "sender"}), sts.answer
    for seconds in (0, 2695):  # botocore renews with 15 minutes left.
        clock.shift(seconds)
        send(provider)
    sts.answer = lambda *arguments: sts.ended.wait() and assume(*arguments)
    clock.shift(10)
    assert send(provider).status == 200
    wait_until(lambda: len(sts.requests) == 2)
    assert (send(provider).status, signed_by(proxy.requests[-1])) == (200, "ASIA23")
    sts.ended.set()
    wait_until(lambda: (clock.shift(1), send(provider)) and signed_by(proxy.requests[-1]) == "ASIA00")


def test_credentials_that_are_slow_leave_a_call_unsent_and_hold_up_no_other(proxy, sts):
    assume = sts.answer
    sts.answer = lambda *arguments: sts.ended.wait() and assume(*arguments)
    failure = send(stored("sqs", {"queue_url": QUEUE, "profile": "sender", "timeout": 0.2})).failure
    assert (failure.verdict, failure.code, proxy.requests) == (Verdict.UNSENT, "CredentialsTimeout", [])
    assert send(stored("sqs", {"queue_url": QUEUE, "profile": "base"})).status == 200


def test_a_role_that_is_denied_is_neither_doubt_nor_a_send_only_policy(proxy, sts):
    sts.answer = reply(b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", 403)
    provider = stored("sqs", {"queue_url": QUEUE, "profile": "sender"})
    failure = send(provider).failure
    with pytest.raises(TargetError) as raised:
        provider.inspect()
    assert (failure.verdict, failure.code, raised.value.forbidden) == (Verdict.FAULT, "AccessDenied", False)
    assert proxy.requests == []


def test_a_check_of_the_target_reads_the_credentials_afresh(proxy, configure):
    provider = stored("sqs", {"queue_url": QUEUE, "profile": "base"})
    for key in ("AKIA1", "AKIA2"):
        configure(f"[profile base]\naws_access_key_id = {key}\naws_secret_access_key = secret")
        with suppress(TargetError):
            provider.inspect()
        send(provider)
        assert [signed_by(request) for request in proxy.requests[-2:]] == [key, key]


def test_credentials_come_from_a_process(proxy, configure, tmp_path):
    keys = {"Version": 1, "AccessKeyId": "AKIA3", "SecretAccessKey": "secret", "SessionToken": "token"}
    (tmp_path / "keys.py").write_text(f"print({json.dumps(keys)!r})")
    configure(f"[profile helper]\ncredential_process = {sys.executable} {tmp_path / 'keys.py'}")
    own, parameters = case("sqs")
    send(stored("sqs", own | {"profile": "helper"}))
    assert_same(proxy.requests[0], "sqs", "send_message_batch", parameters, profile="helper")


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("no_proxy", ["", "example.com", "localhost", "*"])
def test_a_request_takes_the_way_that_boto3s_does(wire, monkeypatch, tls, no_proxy):
    """Both are really sent. A server that is called directly and over TLS refuses both, by the name `localhost`."""
    server, proxy = wire(tls), wire()
    url = server.url.replace("127.0.0.1", "localhost")
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, proxy.url.replace("http://", "ann:p%40ss@"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    own, parameters = case("sqs")
    client = boto3.Session().client("sqs", "eu-west-1", endpoint_url=url)
    with suppress(SSLError):
        client.send_message_batch(**parameters)
    send(stored("sqs", own | {"endpoint_url": url}))
    direct = no_proxy in ("localhost", "*")
    assert (server.opened, proxy.opened) == ((2, 0) if direct else (0, 2))
    logins = [(seen.url, (seen.tunnel or seen).headers["proxy-authorization"]) for seen in proxy.requests]
    assert logins == [(f"{url}/", "Basic YW5uOnBAc3M=")] * len(logins) and len(logins) == (0 if direct else 2)
    assert not any("proxy-authorization" in seen.headers for seen in proxy.requests if seen.tunnel)


@pytest.mark.parametrize("place", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "config", None])
def test_certificates_are_trusted_as_boto3_trusts_them(wire, authority, configure, monkeypatch, place):
    server = wire(tls=True)
    monkeypatch.delenv("AWS_CA_BUNDLE")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    configure(f"[default]\nca_bundle = {authority.path}" if place == "config" else "")
    if place and place.isupper():
        monkeypatch.setenv(place, str(authority.path))
    own, parameters = case("sqs")
    with suppress(SSLError):
        boto3.Session().client("sqs", "eu-west-1", endpoint_url=server.url).send_message_batch(**parameters)
    answer = send(stored("sqs", own | {"endpoint_url": server.url}))
    assert (len(server.requests), answer.status) == ((2, 200) if place else (0, None))


def test_a_missing_bundle_is_the_destinations_fault(proxy, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    failure = send(stored("sqs", {"queue_url": QUEUE})).failure
    assert failure.verdict == Verdict.FAULT and "absent.pem" in failure.message


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("sqs-fips.us-east-2.amazonaws.com", "us-east-2"),
        ("sqs.eu-west-1.api.aws", "eu-west-1"),
        ("sqs.cn-north-1.api.amazonwebservices.com.cn", "cn-north-1"),
        ("vpce-0a1-b2.sqs.us-gov-west-1.vpce.amazonaws.com", "us-gov-west-1"),
        ("ap-south-1.queue.amazonaws.com", "ap-south-1"),
        ("queue.amazonaws.com", "us-east-1"),
    ],
)
def test_a_queues_host_is_followed(proxy, monkeypatch, host, region):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "sa-east-1")
    url = f"https://{host}/{ACCOUNT}/orders"
    assert list(form("sqs", {"queue_url": url, "region": "sa-east-1"}).errors) == ["region"]
    saved = form("sqs", {"queue_url": url})
    assert saved.is_valid()
    send(stored("sqs", saved.cleaned_data))
    run(QueueReader(saved.cleaned_data).delete(["h"]))
    sent, deleted = proxy.requests
    route = {"region": region, "endpoint_url": f"https://{host}"}
    assert_same(sent, "sqs", "send_message_batch", case("sqs")[1] | {"QueueUrl": url}, **route)
    assert_same(deleted, "sqs", "delete_message_batch", json.loads(deleted.body), **route)


@pytest.mark.parametrize(
    ("host", "variables", "called"),
    [
        ("sqs.us-east-1.amazonaws.com", {"AWS_USE_FIPS_ENDPOINT": "true"}, "sqs-fips.us-east-1.amazonaws.com"),
        ("queue.amazonaws.com", {"AWS_USE_FIPS_ENDPOINT": "true"}, "sqs-fips.us-east-1.amazonaws.com"),
        (
            "sqs-fips.us-east-1.amazonaws.com",
            {"AWS_USE_DUALSTACK_ENDPOINT": "true"},
            "sqs-fips.us-east-1.amazonaws.com",
        ),
        ("sqs.us-east-1.api.aws", {"AWS_ENDPOINT_URL_SQS": "https://gateway.example.com"}, "gateway.example.com"),
        ("shop.execute-api.us-east-1.amazonaws.com", {}, "sqs.us-east-1.amazonaws.com"),
    ],
)
def test_a_host_neither_weakens_the_configuration_nor_leads_away_from_sqs(proxy, monkeypatch, host, variables, called):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    send(stored("sqs", {"queue_url": f"http://{host}/{ACCOUNT}/orders", "region": "us-east-1"}))
    assert [request.url for request in proxy.requests] == [f"https://{called}/"]


@pytest.mark.parametrize(("url", "region"), [(QUEUE, "sa-east-1"), (f"https://queue.amazonaws.com/{ACCOUNT}/a", "")])
def test_a_queue_that_0_1_0_called_in_another_region_is_held_and_not_moved(proxy, monkeypatch, url, region):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "sa-east-1")
    own = {"queue_url": url, "region": region}
    failures = [send(stored("sqs", own)).failure, *run(QueueReader(own).delete(["h"]))]
    assert [(failure.verdict, failure.code) for failure in failures] == [(Verdict.FAULT, "WrongRegion")] * 2
    assert proxy.opened == 0
