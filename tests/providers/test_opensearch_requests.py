"""What the `opensearch` kind puts on the wire, and how it reads replies that only other servers give."""

import json
from base64 import b64encode

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from ledger.errors import Flaw
from ledger.providers.base import TargetError, Verdict
from tests.providers.kinds import body, build, entry, form, send, verdicts
from tests.support.wire import reply

SECRET = {"secret_env": "BATCHOPS_HTTP_SEARCH"}
INDEX = json.dumps({"orders": {"mappings": {}, "settings": {"index": {"uuid": "first"}}}}).encode()


def items(**about):
    return reply(json.dumps({"items": [{"index": {"_id": "e0"} | about}]}).encode())


def serve(server, bulk=None):
    answer = bulk or items(status=201)
    server.answer = lambda socket, request: socket.sendall(answer if "_bulk" in request.target else reply(INDEX))
    return {"url": server.url, "index": "orders"}


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({}, None),
        ({"sign_in": "basic", "user": "zoë", **SECRET}, f"Basic {b64encode('zoë:open sesame'.encode()).decode()}"),
        ({"sign_in": "api_key", **SECRET}, "ApiKey open sesame"),
    ],
)
def test_every_request_signs_in(wire, monkeypatch, settings, header):
    monkeypatch.setenv("BATCHOPS_HTTP_SEARCH", "open sesame")
    server = wire(tls=True)
    assert verdicts(send(build("opensearch", serve(server) | settings), body("a"))) == [Verdict.SUCCEEDED]
    assert {request.headers.get("authorization") for request in server.requests} == {header}


def test_a_refusal_does_not_repeat_the_secret(wire, monkeypatch):
    monkeypatch.setenv("BATCHOPS_HTTP_SEARCH", "sesame")
    server = wire()
    server.answer = reply(b'{"error": {"type": "security_exception", "reason": "Bad key sesame"}}', 401)
    with pytest.raises(TargetError, match=r"Bad key \[secret\]"):
        build("opensearch", {"url": server.url, "index": "orders", "sign_in": "api_key", **SECRET})


def test_aws_signatures_cover_each_request_as_it_arrives(wire, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key", "SESSION_TOKEN": "token"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    proxy, url = wire(), "https://search-shop-abc.eu-west-2.es.amazonaws.com"
    settings = serve(proxy) | {"url": url, "proxy": proxy.url, "sign_in": "aws"}
    assert verdicts(send(build("opensearch", settings), body("a"))) == [Verdict.SUCCEEDED]
    assert {request.method for request in proxy.requests if request.tunnel} == {"GET", "POST"}
    for request in [request for request in proxy.requests if request.tunnel]:
        scope, names, signature = (part.partition("=")[2] for part in request.headers["authorization"].split(", "))
        assert scope.endswith("/eu-west-2/es/aws4_request") and "x-amz-security-token" in names
        assert "," not in request.target
        headers = {name: request.headers[name] for name in names.split(";")}
        again = AWSRequest(request.method, request.url, headers, request.body)
        again.context["timestamp"] = headers["x-amz-date"]
        auth = SigV4Auth(Credentials("id", "key", "token"), "es", "eu-west-2")
        assert headers["x-amz-content-sha256"] == auth.payload(again)
        assert auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again) == signature


def test_missing_aws_credentials_are_named(wire, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(TargetError, match="NoCredentials"):
        build("opensearch", serve(wire()) | {"sign_in": "aws", "region": "eu-west-2"})


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"index": "Orders"}, "index"),
        ({"index": "orders-*"}, "index"),
        ({"index": "orders,refunds"}, "index"),
        ({"index": ".."}, "index"),
        ({"url": "https://search.example.com/?pretty"}, "url"),
        ({"sign_in": "basic", **SECRET}, "user"),
        ({"sign_in": "api_key"}, "secret_env"),
        (SECRET, "secret_env"),
        ({"sign_in": "api_key", "url": "http://search.example.com", **SECRET}, "url"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, field):
    assert list(form("opensearch", {"url": "https://search.example.com", "index": "orders"} | settings).errors) == [
        field
    ]


@pytest.mark.parametrize(
    ("answer", "verdict", "field"),
    [
        (
            items(
                status=400,
                error={"type": "document_parsing_exception", "reason": "[1:14] failed to parse field [a.b] of type"},
            ),
            Verdict.PERMANENT,
            "a.b",
        ),
        (items(status=429, error={"type": "es_rejected_execution_exception"}), Verdict.THROTTLED, ""),
        (items(status=403, error={"type": "security_exception"}), Verdict.FAULT, ""),
        (items(status=500, error="It broke."), Verdict.UNKNOWN, ""),
        (items(status=201, _id="e1"), Verdict.UNKNOWN, ""),
        (items(status=400), Verdict.UNKNOWN, ""),
        (items(status="201"), Verdict.UNKNOWN, ""),
        (items(status=201, error=None), Verdict.UNKNOWN, ""),
        (items(status=400, error={"reason": "failed to parse field [a] \ud83d"}), Verdict.PERMANENT, "a"),
        (reply(b'{"Message": "Request size exceeded 10485760 bytes"}', 413), Verdict.REFUSED, ""),
        (reply(b'{"error": {"type": "cluster_block_exception"}}', 429), Verdict.FAULT, ""),
        (reply(b"429 Too Many Requests /_bulk", 429), Verdict.THROTTLED, ""),
    ],
)
def test_a_reply_is_read(wire, answer, verdict, field):
    answered = send(build("opensearch", serve(wire(), answer)), body("a"))
    result = answered.failure or answered.results[0]
    assert (result.verdict, result.field) == (verdict, field)
    assert result.code and result.message


@pytest.mark.parametrize(
    "odd",
    [None, "ok", [], {}, {"create": {"_id": "e2", "status": 201}}, {"index": 201}, {"index": {"_id": "e2"}}],
    ids=str,
)
def test_an_item_that_cannot_be_read_leaves_only_its_own_record_unknown(wire, odd):
    written, refused = {"_id": "e0", "status": 201}, {"_id": "e1", "status": 400, "error": "No."}
    answer = reply(json.dumps({"items": [{"index": written}, {"index": refused}, odd]}).encode())
    answered = send(build("opensearch", serve(wire(), answer)), body("a"), body("b"), body("c"))
    assert [each.verdict for each in answered.results] == [Verdict.SUCCEEDED, Verdict.PERMANENT, Verdict.UNKNOWN]


def test_a_document_must_be_an_object():
    provider = build("opensearch", {"url": "https://search.example.com", "index": "orders"}, inspect=False)
    with pytest.raises(Flaw, match="JSON object"):
        entry(provider, "[1]")
