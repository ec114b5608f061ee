import subprocess
import sys

import pytest

from ledger.models import Cause
from ledger.providers.base import Reply, Result, Verdict
from ledger.transitions.causes import pattern_of


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("Order {} is not known.", ["8812", "7", "ord-19f", "A1", "1,204.50"]),
        (
            "Request {} failed",
            ["3f2b8c1e-0a4d-4c7e-9b1a-5d6e7f8a9b0c", "deadbeefdeadbeef", "abcdefab-cdef-4bcd-abcd-abcdefabcdef"],
        ),
        ("Country {} is not served", ['"XX"', "'Côte d'Ivoire'", "`uk`", "“De”", '"a \\"b\\" c"', '""']),
        ("No account for {}, sorry", ["a@example.com", "first.last+tag@mail.example.org"]),
        ("No access to {}.", ["arn:aws:sqs:us-east-1:1:orders", "https://example.com/a?b=c"]),
        ("Expired at {}", ["2027-01-02T09:00:00Z", "2026-12-31", "12:30:01.5"]),
        ("The total {} is too low", ["-5", "0.01", "1e-9"]),
        ("Bad  value:\n{}", ['"cut sho', '"whole"', '"cut after a backslash \\']),
    ],
)
def test_messages_that_differ_only_in_their_values_are_one_cause(template, values):
    assert len({pattern_of("Code", template.format(value)) for value in values}) == 1


@pytest.mark.parametrize(
    ("code", "one", "other"),
    [
        ("Code", "Order 1 is not known.", "Order 1 is closed."),
        ("Code", "It can't be read and won't be", "It can't be paid and won't be"),
        ("Code", "'a' is too long for 'b'", "'a' is too short for 'b'"),
        ("SchemaViolation", "line1: at most 5 characters", "line2: at most 5 characters"),
    ],
)
def test_messages_that_say_different_things_are_different_causes(code, one, other):
    assert pattern_of(code, one) != pattern_of(code, other)


def test_the_place_in_a_list_does_not_split_a_schema_cause():
    assert pattern_of("SchemaViolation", "items.0.sku: missing") == pattern_of(
        "SchemaViolation", "items.31.sku: missing"
    )


def test_hostile_text_is_masked_at_once():
    """A pattern that backtracks would take hours over these. A child process can be stopped inside one."""
    pieces = ["a", "a-", "a.", "1.", "1.a-", "a@", "' ", " 'a", '"\\', "“", "‘", "`", "a://", "a://.", "arn:.", ".1"]
    code = (
        "import django; django.setup(); from ledger.transitions.causes import pattern_of;"
        f"assert all(len(pattern_of('Code', piece * 2_000_000)) <= 200 for piece in {pieces!r})"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def fail(bench, *errors):
    bench.add(*map(str, range(len(errors))))
    (call,) = bench.claim()
    call.reply = Reply([Result(Verdict.PERMANENT, *error) for error in errors], request_id=errors[0][1])
    bench.settle(call)


def test_failures_are_filed_by_destination_code_and_pattern(make):
    fail(make(name="one"), ("A", "Order 1 is bad"), ("A", "Order 2 is bad"), ("B", "Order 3 is bad"))
    fail(make(name="two"), ("A", "Order 4 is bad"))
    filed = [
        (cause.destination.name, cause.code, cause.pattern, cause.records.count()) for cause in Cause.objects.all()
    ]
    assert sorted(filed) == [
        ("one", "A", "Order … is bad", 2),
        ("one", "B", "Order … is bad", 1),
        ("two", "A", "Order … is bad", 1),
    ]


def test_no_text_from_a_provider_stops_a_batch_being_saved(make):
    bench, texts = make(), ["\0\ud800" * 10**6, "%s %(x)s ? $1 '); --", "\\u0000", "😀" * 5000, "", "null"]
    fail(bench, *zip(texts, texts, strict=True))
    assert set(bench.states().values()) == {"invalid"}
    assert [bench[event_id].error_message for event_id in "125"] == [texts[1], texts[2], texts[5]]
