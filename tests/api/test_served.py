"""The API behind gunicorn, with real workers: the docs' examples, a chunked body, and a consumer."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import boto3
import pytest

from ledger import consumer
from ledger.demo.billing import book, lambda_event
from ledger.intake.files.limits import REQUEST_BYTES
from tests.support.installation import ROOT

pytestmark = pytest.mark.once


@pytest.mark.slow
def test_programs_submit_requeue_and_report_over_http(installation, sandbox):
    installation.migrate()
    url = installation.up().url
    secrets = installation.python(
        "from ledger.roles import SYSTEM\n"
        "from ledger.accounts import tokens\n"
        "from ledger.destinations import manage\n"
        f"manage.add('orders', 'sqs', {sandbox.settings() | {'receipts': True, 'max_attempts': 1}}, SYSTEM)\n"
        "for role in ('producer', 'operator', 'consumer'): print(role, tokens.add(role, role, SYSTEM))"
    )
    tokens = dict(line.split() for line in secrets.splitlines())

    def example(name, role):
        environment = installation.environment | {"BATCHOPS_URL": url, "BATCHOPS_TOKEN": tokens[role]}
        return subprocess.check_output([sys.executable, ROOT / "docs/examples" / name], env=environment, text=True)

    def call(method, path, body=None, **headers):
        connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
        headers |= {"Authorization": f"Bearer {tokens['operator']}", "Content-Type": "application/x-ndjson"}
        connection.request(method, f"/api/v1{path}", body, headers)
        with connection.getresponse() as response:
            return json.load(response)

    def standing():
        return {item["event_id"]: (item["state"], item["consumer"]) for item in call("GET", "/records")["items"]}

    sandbox.rule("retryable", times=1)
    assert example("submit.py", "producer").startswith("1 new \n2 rejected There is no field named 'id'")
    installation.wait_until(lambda: standing() == {"2027/0001": ("exhausted", None)})
    assert example("requeue.py", "operator") == "1 record will be requeued.\n1 record requeued.\n"
    installation.wait_until(lambda: standing() == {"2027/0001": ("succeeded", "awaited")})

    sandbox.rule("drop", times=1)
    records = "/destinations/orders/records"
    assert call("POST", records, iter([b'{"id": "lost", ', b'"tax_code": "reduced"}\n']))["new"] == 1
    assert "at most 32 MiB" in call("POST", records, **{"Content-Length": str(REQUEST_BYTES + 1)})["error"]
    installation.wait_until(lambda: standing()["lost"] == ("unknown", None))

    sqs = boto3.client("sqs", endpoint_url=sandbox.url)
    received = sqs.receive_message(QueueUrl=sandbox.queue_url(), MaxNumberOfMessages=10, MessageAttributeNames=["All"])
    event = lambda_event(received["Messages"])
    response = consumer.process(event, None, book, partial=True, url=url, token=tokens["consumer"], timeout=60)
    assert response == {"batchItemFailures": [{"itemIdentifier": received["Messages"][0]["MessageId"]}]}
    assert standing() == {"2027/0001": ("succeeded", "failed"), "lost": ("succeeded", "completed")}
    assert call("GET", "/causes")["items"][0]["pattern"] == "The tax code must be standard or reduced."
    installation.run("verify")
