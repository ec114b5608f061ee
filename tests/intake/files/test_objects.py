import json
import random

import pytest

from ledger.errors import Problem
from ledger.intake.files import limits, objects, rows_from_array, rows_from_ndjson

ODD = '{ "id" : 1, "n": 1.10, "big": 123456789012345678901234567890, "s": "a\u2028b\x85\\u00e9" } '


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def test_a_line_is_its_payload_byte_for_byte(rows):
    found = rows(f'\ufeff{ODD}\r\n\n \r\n{{"id":\r2}}', "a.jsonl")
    assert [(row.line, row.payload, row.error) for row in found] == [(1, ODD, ""), (4, '{"id":\r2}', "")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id":1,}', "not valid JSON"),
        ('{"id":NaN}', "not valid JSON"),
        ("[1]", "not an object"),
        ('{"id":1,"id":2}', "“id” appears twice"),
        ('{"id":1,"a":[{"b":"1:2","\\u0062":2}]}', "“b” appears twice"),
        ('{"a":1,"a":"\\u003a"}', "“a” appears twice"),
        (nested(101), "nested more than 100"),
        (nested(50_000), "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_one_bad_line_is_rejected_alone(rows, line, cause):
    bad, good = rows(f'{line}\n{{"id":"3:4"}}\n', "a.jsonl")
    assert (bad.payload, good.error) == (line, "")
    assert cause in bad.error


def test_rows_at_the_nesting_limit_or_merely_wide_are_taken(payloads):
    lines = [nested(100), json.dumps({"a": [{"b": []}] * 500})]
    assert payloads("\n".join(lines), "a.jsonl") == lines


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_size_limit_is_exact_and_harms_no_other_line(rows, monkeypatch, ending):
    monkeypatch.setattr(limits, "ROW_BYTES", 50)
    found = rows("".join(f'{{"a":"{"x" * (size - 8)}"}}{ending}' for size in [49, 50, 51, 52, 53, 500, 10]), "-")
    assert [row.line for row in found if not row.error] == [1, 2, 7]
    assert [row.line for row in found if "larger than the limit" in row.error] == [3, 4, 5, 6]


def test_elements_come_out_byte_for_byte_wherever_the_buffer_ends(rows, monkeypatch):
    chance = random.Random(4)
    for _ in range(100):
        monkeypatch.setattr(objects, "BLOCK", chance.randint(1, 40))
        elements = chance.choices([ODD.strip(), '{"a":"],\\""}', '{\r\n"b":[1,{}]}', "-12.5e10", "true", "{}"], k=5)
        gaps = ["", " ", "\r\n\t"]
        content = "[" + ",".join(chance.choice(gaps) + element + chance.choice(gaps) for element in elements) + "]\n"
        found = rows(content, "a.json")
        assert [(row.payload, not row.error) for row in found] == [(e, e[0] == "{") for e in elements]


def test_an_array_cut_anywhere_is_refused(read):
    content = '[{"id":1},\n{"id":"b"}]'
    for length in range(1, len(content)):
        with pytest.raises(Problem, match="array is broken"):
            read(content[:length], "a.json").count()


def test_elements_are_numbered_by_line_or_else_by_place(rows):
    assert [row.line for row in rows('[\n{\n"id":1},\n{"id":2}]', "-")] == [2, 4]
    assert [row.line for row in rows('[{"id":1},{"id":2}]', "-")] == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"id":1},\n]', "line 2: a comma follows its last element"),
        ('[\n{"id":1}\n{"id":2}]', "line 2: a comma or the closing"),
        ('[{"id":1}]\n[{"id":2}]', "line 2: there is more text"),
        (f"[{nested(500_000)}]", "nested more than 100"),  # Deeper than any Python's parser goes.
        ('{\n  "id": 1\n}\n', "object that spans lines"),
        ('{"id":1}\r{"id":2}\r', "carriage return"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_structure_refuses_the_file(read, content, message):
    with pytest.raises(Problem, match=message):
        read(content, "-").count()


def test_fields_are_the_first_objects_keys(read):
    assert read('oops\n{"b":1,"a":2}\n', "a.jsonl").fields == ["b", "a"]


def test_json_has_no_cells(read):
    with pytest.raises(Problem, match="needs a table"):
        read("[]", "-").cells()


def test_request_bodies_give_numbered_rows():
    assert [(r.line, r.payload) for r in rows_from_array(b'[\n\n{"id": 1.0}, 2]')] == [(1, '{"id": 1.0}'), (2, "2")]
    assert [(r.line, r.payload) for r in rows_from_ndjson(b'{"id": 1}\r\n\nx')] == [(1, '{"id": 1}'), (3, "x")]


@pytest.mark.parametrize(
    ("reader", "body"),
    [
        (rows_from_array, b'{"id":1}'),
        (rows_from_array, b'[{"id":1},'),
        (rows_from_array, b""),
        (rows_from_ndjson, b"{}\n\xe9"),
    ],
)
def test_a_broken_body_is_refused_before_any_row(reader, body):
    with pytest.raises(Problem):
        reader(body)


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \t\n"])
def test_lines_keep_their_numbers_among_very_many_blank_ones(blank):
    long = json.dumps({"id": "b", "note": "é" * 100_000}, ensure_ascii=False)
    body = f'{blank * 200_000}{{"id": "a"}}\r\n{blank * 200_000} {long}\r\n{blank}{{"id": "c"}}'
    found = [(row.line, row.payload) for row in rows_from_ndjson(body.encode())]
    assert found == [(200_001, '{"id": "a"}'), (400_002, f" {long}"), (400_004, '{"id": "c"}')]
