"""Plants a payload's value in every kind of error message, and then reads all that a role can."""

import pytest
from django.utils import timezone

from ledger import actions
from ledger.accounts import tokens
from ledger.intake.rows import Row
from ledger.intake.take import stream, take
from ledger.maintenance.verify import verify
from ledger.models import Action, Batch, Cause, Import, Record
from ledger.providers.base import Reply, Result, Verdict
from ledger.roles import SYSTEM
from ledger.transitions import verbs
from ledger.transitions.change import Change
from ledger.transitions.evidence import Receipt, take_receipts
from tests.support.bench import OPERATOR, Bench
from tests.web.test_access import guarded, urls

VALUE = "ann@example.com"
MESSAGE = f"No account for {VALUE} here."


def answer(bench, call, verdict, code="Refused"):
    result = Result(verdict, code, MESSAGE)
    call.reply = Reply([result] * len(call.rows)) if verdict == Verdict.PERMANENT else Reply(failure=result)
    bench.settle(call)


@pytest.fixture
def planted(db):
    bench = Bench(max_attempts=1, receipts=True)
    bench.add(*(f"e{number}" for number in range(21)))
    bench.answer("retryable")
    action = actions.preview(verbs.REQUEUE, Record.objects.all(), OPERATOR, "all")
    actions.run(actions.start(action, OPERATOR, careful=True).pk)
    bench.now = timezone.now()
    for call, code in zip(bench.claim(2), ("Refused", "SchemaViolation"), strict=True):
        answer(bench, call, Verdict.PERMANENT, code)
    actions.run(action.pk)
    bench.act(verbs.SEND_FOR_CORRECTION, "e0")
    bench.add("unknown")
    answer(bench, *bench.claim(), Verdict.UNKNOWN)
    bench.add("late")
    answer(bench, bench.abandon(), Verdict.PERMANENT)
    bench.add("consumed")
    bench.send("succeeded")
    take_receipts([Receipt(bench.token("consumed"), "failed", MESSAGE)], Change(bench.now))
    take(stream(bench.destination, "api", "tests"), [Row(1, "{", error=MESSAGE)])
    item = actions.Item(bench["e1"].pk, skip=MESSAGE)
    actions.start(actions.preview(verbs.CORRECT, [item], OPERATOR, "one"), OPERATOR)
    bench.add("held")
    answer(bench, *bench.claim(), Verdict.FAULT)
    assert verify() == []


def addresses(client):
    found = [url for route, _ in guarded() for url in urls(route)]
    found += [f"/actions/{pk}/" for pk in Action.objects.values_list("pk", flat=True)]
    found += [f"/failures/?cause={pk}" for pk in Cause.objects.values_list("pk", flat=True)]
    found += [f"/imports/{Import.objects.get().pk}/rejected/?format=jsonl", "/failures/export/?format=csv"]
    found += ["/failures/?view=records", "/corrections/?view=invalid", "/search/?q=e1", "/search/mentions/?q=account"]
    rows = {"batches": Batch, "actions": Action}
    for path, methods in client.get("/api/v1/openapi.json").json()["paths"].items():
        model = rows.get(path.split("/")[3])
        for pk in model.objects.values_list("pk", flat=True) if model else [0]:
            found += [path.format(id=pk, name="orders", event_id="e1")] * ("get" in methods)
    return {*found, "/metrics"}


@pytest.fixture
def showing(planted, client_as):
    """Where a role finds the text."""

    def walk(role, text):
        client, token = client_as(role), {"authorization": f"Bearer {tokens.add(role + text[:2], role, SYSTEM)}"}
        return {url for url in addresses(client) if text in client.get(url, headers=token).getvalue().decode()}

    return walk


def test_a_viewer_finds_the_value_nowhere(showing):
    assert showing("viewer", VALUE) == set()


def test_the_walk_reaches_every_kind_of_message(showing):
    sections = {"/".join(url.split("/")[: 4 if "api" in url else 2]) for url in showing("support", MESSAGE)}
    pages = "", "actions", "activity", "batches", "corrections", "destinations", "failures", "imports", "records"
    api = "actions", "batches", "corrections", "destinations", "records", "status"
    assert sections == {
        f"/{page}" for page in (*pages, "rejections", "search", "unknown", *(f"api/v1/{name}" for name in api))
    }


def test_a_viewer_reads_and_searches_the_pattern(planted, client_as):
    viewer, support = client_as("viewer"), client_as("support")
    assert "No account for … here." in viewer.get("/failures/?q=no+account").text
    assert "No record matches" in viewer.get("/failures/", {"q": VALUE}).text
    assert "No record matches" not in support.get("/failures/", {"q": VALUE}).text


def test_a_producer_gets_the_pattern_for_a_record_of_another(planted, client_as):
    token = {"authorization": f"Bearer {tokens.add('shop', 'producer', SYSTEM)}"}
    found = client_as("viewer").get("/api/v1/destinations/orders/records/e1", headers=token).json()
    assert found["error_message"] == "No account for … here."
