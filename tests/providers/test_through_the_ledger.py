"""Each kind from intake to its destination, through the real delivery loop."""

import json

import pytest

from ledger.delivery.finding import find_unknowns
from ledger.models import Record
from ledger.roles import SYSTEM
from ledger.triage import destinations
from tests.providers.kinds import BUILT_IN, body


def states():
    return dict(Record.objects.values_list("event_id", "state"))


@pytest.mark.parametrize("kind", BUILT_IN)
def test_every_record_is_accounted_for(sandbox, destination, submit, drain, kind):
    sandbox.rule("refuse", "poison")
    sandbox.rule("retryable", "flaky", times=1)
    notes = {"3": "poison", "17": "flaky"}
    submit(destination(kind=kind, backoff=0.01), [body(n, notes.get(str(n), "")) for n in range(30)])
    drain()
    failed = {"3": "invalid"} | ({"17": "unknown"} if kind == "firehose" else {})
    assert states() == {str(n): "succeeded" for n in range(30)} | failed
    assert sorted(int(json.loads(text)["id"]) for text in sandbox.accepted()) == [
        n for n in range(30) if str(n) not in failed
    ]
    assert sandbox.breaches() == []


def test_a_kind_from_another_package_delivers(example_installed, sandbox, submit, drain):
    submit(destinations.add("orders", "warehouse", {"url": f"{sandbox.url}/http/orders"}, SYSTEM), [body("a")])
    drain()
    assert (states(), sandbox.accepted()) == ({"a": "succeeded"}, [body("a")])


def test_a_dynamodb_retry_never_overwrites_a_newer_record(sandbox, destination, submit, drain):
    sandbox.configure("orders", key={"sku": "N"})
    sandbox.rule("retryable", "old", times=1)
    submit(destination(kind="dynamodb", backoff=0.01), ['{"id":"old","sku":1.0}', '{"id":"new","sku":1}'])
    drain()
    assert [json.loads(text)["id"] for text in sandbox.accepted()] == ["old", "new"]
    assert sandbox.breaches() == []


@pytest.mark.parametrize(("fault", "state"), [("drop", "succeeded"), ("reset", "unknown")])
def test_a_dynamodb_unknown_is_settled_only_by_finding_its_item(sandbox, destination, submit, drain, fault, state):
    sandbox.rule(fault, times=1)
    submit(destination(kind="dynamodb"), [body("a")])
    drain()
    find_unknowns()
    assert (states(), sandbox.stats()["calls"]) == ({"a": state}, 1)
