import json
import random
from collections import Counter

import pytest

from ledger.maintenance.verify import verify
from ledger.models import Record, Rejection, Tally
from tests.support.ledger import states


def test_a_repeat_is_a_duplicate_and_another_payload_a_kept_conflict(destination, submit):
    added = destination()
    answers = submit(added, ['{"id":1}', '{"id":1}', '{"id":1,"x":2}']) + submit(added, ['{"id":1}', '{"id": "1"}'])
    assert [taken.result for taken in answers] == ["new", "duplicate", "rejected", "duplicate", "rejected"]
    assert list(Rejection.objects.order_by("id").values_list("code", "payload", "line")) == [
        ("Conflict", '{"id":1,"x":2}', 3),
        ("Conflict", '{"id": "1"}', 2),
    ]
    assert Tally.totals(Tally.REJECTION) == {"open": 2}


def test_an_event_id_belongs_to_one_destination(destination, submit):
    answers = submit(destination("a"), [{"id": 1}]) + submit(destination("b"), [{"id": 1, "x": 2}])
    assert [taken.result for taken in answers] == ["new", "new"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("{", "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ('{"x":1}', "no field named 'id' or 'event_id'"),
        ('{"id":1,"Event_ID":2}', "Both 'id' and 'Event_ID'"),
        ('{"id":null}', "must hold the event ID"),
        ('{"id":true}', "must hold the event ID"),
        ('{"id":" "}', "must hold the event ID"),
        ('{"id":"a\\u0000"}', "no NUL"),
        (json.dumps({"id": "x" * 257}), "at most 256"),
        ('{"id":"a\0"}', "cannot be stored"),
    ],
)
def test_a_row_that_cannot_be_a_record_is_rejected_with_the_reason(destination, submit, line, reason):
    bad, good = submit(destination(), [line, {"ID": 12345678901234567890}])
    assert reason in bad.reason == Rejection.objects.get().reason
    assert (good.result, good.event_id) == ("new", "12345678901234567890")


@pytest.mark.parametrize("note", ["x" * 2**20, "\uffff"], ids=["too big", "forbidden character"])
def test_what_the_provider_would_refuse_is_invalid_before_sending(destination, submit, note):
    (taken,) = submit(destination(), [json.dumps({"id": 1, "note": note}, ensure_ascii=False)])
    assert Record.objects.values_list("state", "error_message", "due_at").get() == ("invalid", taken.reason, None)
    assert verify() == []


def test_a_fifo_record_needs_its_group(destination, submit):
    submit(destination(fifo=True, group_field="customer.id"), [{"id": 1}, {"id": 2, "customer": {"id": 7}}])
    assert list(Record.objects.order_by("id").values_list("state", "group_key")) == [("invalid", ""), ("pending", "7")]
    assert verify() == []


def test_rows_read_are_new_plus_duplicates_plus_rejected(destination, submit):
    added, draw, first, expected = destination(), random.Random(1), {}, Counter()
    for _ in range(20):
        rows = [{"id": draw.choice([None, *range(150)]), "v": draw.randrange(2)} for _ in range(draw.randrange(40))]
        for row, taken in zip(rows, submit(added, rows), strict=True):
            result = "duplicate" if first.get(row["id"]) == row else "rejected" if row["id"] in first else "new"
            result = "rejected" if row["id"] is None else result
            first.setdefault(row["id"], row)
            assert taken.result == result
            expected.update(["read", "pending" if result == "new" else result])
    assert Tally.totals(Tally.IMPORT) == expected
    assert states() == {"pending": expected["pending"]}
    assert verify() == []
