import json
import random
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from ledger.maintenance.verify import verify
from ledger.models import Attempt, Batch, History, Record, Tally
from ledger.providers.sqs import Sqs
from ledger.transitions import evidence


@pytest.fixture
def orders(destination):
    yield destination(receipts=True, linger=0)
    assert verify() == []


@pytest.fixture
def sent(orders, submit, drain, sandbox):
    """Sends any new records, and gives the token of each message that the queue has taken."""

    def sent(*event_ids):
        submit(orders, [{"id": event_id} for event_id in event_ids])
        drain()
        return [message["attributes"]["batchops.receipt"]["StringValue"] for message in sandbox.messages()]

    return sent


@pytest.fixture
def post(api):
    consumer = api("consumer")
    return lambda *pairs, **more: consumer.post("/receipts", [{"token": t, "result": r, **more} for t, r in pairs])


def standing():
    return Record.objects.values_list("state", "consumer", "is_open").get()


def test_a_failure_is_open_until_completed_outranks_it(sent, post):
    (token,) = sent("a")
    assert standing() == ("succeeded", "awaited", False)
    post((token, "failed"), error="No such\0 SKU.", field="sku")
    assert standing() == ("succeeded", "failed", True)
    assert Record.objects.values_list("error_message", "error_field").get() == ("No such\ufffd SKU.", "sku")
    post((token, "completed"), error=None)
    post((token, "failed"), (token, "completed"))
    assert standing() == ("succeeded", "completed", False)
    assert History.objects.count() == 2


def test_any_order_and_any_repeats_give_the_same_result(sent, post):
    chance, tokens = random.Random(5), sent(*range(1, 41))
    receipts = [(chance.choice(tokens), chance.choice(["failed", "failed", "completed"])) for _ in range(100)]
    for _ in range(2):
        for start in range(0, 100, 25):
            assert post(*receipts[start : start + 25]).json()["recorded"] == 25
        chance.shuffle(receipts)
    words = [min((word for each, word in receipts if each == token), default="awaited") for token in tokens]
    assert Tally.totals(Tally.CONSUMER) == {word: words.count(word) for word in set(words)}


def test_an_unknown_token_is_reported_and_harms_no_other(sent, post):
    (token,) = sent("a")
    strangers = [
        "",
        "é\0",
        token[:-1] + "01"[token[-1] == "0"],
        f"{'f' * 15}-1-{'0' * 32}",
        token.replace("-1-", "-2-"),
    ]
    answer = post(*((each, "completed") for each in strangers), (token, "failed")).json()
    assert [each["result"] for each in answer["results"]] == ["unknown_token"] * 5 + ["recorded"]
    assert standing() == ("succeeded", "failed", True)


def test_a_malformed_receipt_is_reported_and_harms_no_other(sent, api):
    (token,) = sent("a")
    sound = {"token": token, "result": "failed"}
    bad = [None, "text", {}, sound | {"result": "done"}, sound | {"token": 7}, sound | {"error": {"code": 1}}]
    answer = api("consumer").post("/receipts", [*bad, sound]).json()
    assert [each["result"] for each in answer["results"]] == ["malformed"] * 6 + ["recorded"]
    assert (answer["recorded"], answer["malformed"]) == (1, 6) and "result: " in answer["results"][3]["reason"]
    assert standing() == ("succeeded", "failed", True)


def test_half_a_character_anywhere_loses_no_receipt(sent, api):
    (token,) = sent("a")
    sound = {"token": token, "result": "failed", "error": "Cut \ud83e", "field": "\ud83e"}
    receipts = [sound | {"token": "\ud83e"}, sound | {"result": "\ud83e"}, sound]
    answer = api("consumer").post("/receipts", json.dumps(receipts)).json()
    assert [each["result"] for each in answer["results"]] == ["unknown_token", "malformed", "recorded"]
    assert Record.objects.get().error_message == "Cut \ufffd"


def test_a_request_with_no_sound_receipt_or_too_many_changes_nothing(sent, post):
    (token,) = sent("a")
    assert "result: " in post((token, "done")).json()["error"]
    assert post(*[(token, "failed")] * 10_001).status_code == 413
    assert standing() == ("succeeded", "awaited", False)
    assert post(*[(token, "failed")] * 9_999, (token, "completed")).json()["recorded"] == 10_000
    assert standing() == ("succeeded", "completed", False)


@pytest.mark.parametrize("word", ["completed", "failed"])
@pytest.mark.parametrize("reply_lost", [False, True])
def test_a_receipt_may_come_before_our_own_reply(sent, post, sandbox, monkeypatch, word, reply_lost):
    send, seen = Sqs.send, []

    def send_and_hear_first(*arguments, **options):
        reply = send(*arguments, **options)
        post((sandbox.messages()[0]["attributes"]["batchops.receipt"]["StringValue"], word))
        seen.append(standing()[0])
        connection.close()
        return reply

    monkeypatch.setattr(Sqs, "send", send_and_hear_first)
    if reply_lost:
        sandbox.rule("drop")
    assert len(sent("a")) == 1 and seen == ["sending"]
    assert standing() == ("succeeded", word, word == "failed") and Batch.objects.get().closed


@pytest.mark.parametrize("word", ["completed", "failed"])
def test_a_receipt_settles_an_unknown(sent, post, sandbox, word):
    sandbox.rule("drop")
    (token,) = sent("a")
    assert standing() == ("unknown", "", True) and not Batch.objects.get().closed
    post((token, word))
    assert standing() == ("succeeded", word, word == "failed") and Batch.objects.get().closed
    assert Attempt.objects.values_list("outcome", "resolution").get() == ("unknown", "receipt")
    assert sent() == [token]


def test_silence_past_the_deadline_is_a_failure_until_a_receipt_comes(sent, post):
    (token,) = sent("a")
    evidence.mark_silent(timezone.now() + timedelta(hours=3))
    assert standing() == ("succeeded", "awaited", False)
    evidence.mark_silent(timezone.now() + timedelta(hours=5))
    assert standing() == ("succeeded", "silent", True)
    post((token, "completed"))
    assert standing() == ("succeeded", "completed", False)


def test_after_a_replay_a_receipt_speaks_only_for_its_own_revision(sent, post, api, sandbox):
    (old,) = sent("a")
    post((old, "failed"))
    preview = api("operator").post("/actions", {"verb": "replay", "filters": {"state": "consumer_failed"}}).json()
    api("operator").post(f"/actions/{preview['id']}/start", {"reason": "The consumer is fixed."})
    sandbox.rule("drop")
    _, new = sent()
    assert post((old, "completed")).json()["recorded"] == 1
    assert standing() == ("unknown", "", True)
    post((new, "completed"))
    assert standing() == ("succeeded", "completed", False)


@pytest.mark.parametrize("count", [2, 300])
def test_queries_do_not_grow_with_the_receipts(sent, post, django_assert_num_queries, count):
    tokens = sent(*range(1, count + 1))
    post()
    with django_assert_num_queries(9):
        post(*((token, "completed") for token in tokens))
