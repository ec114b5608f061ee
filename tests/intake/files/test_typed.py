import random

import pytest

from ledger.payloads import parse


@pytest.fixture
def typed(rows):
    def typed(cell, rule, separator=",", **schema):
        quoted = cell.replace('"', '""')
        content = f'id{separator}v\n1{separator}"{quoted}"\n'
        (row,) = rows(content, schema={"properties": {"v": rule}, **schema})
        assert row.document == parse(row.payload)
        return row.payload.removeprefix('{"id":"1"').removeprefix(',"v":')[:-1]

    return typed


@pytest.mark.parametrize(
    ("kind", "cell", "expected"),
    [
        ("integer", "1234567890123456789012", "1234567890123456789012"),
        ("integer", " 42.0 ", "42"),
        ("integer", "1,234,567", "1234567"),
        ("number", "10.10", "10.10"),
        ("number", "1.234", "1.234"),
        ("number", "12,50", "12.50"),
        ("number", "1,234.50", "1234.50"),
        ("number", "-1.234,5", "-1234.5"),
        ("number", "1\xa0234,5", "1234.5"),
        ("number", "１２．５", "12.5"),
        ("number", "", ""),
        (["number", "null"], "", "null"),
        (["number", "string"], "5", '"5"'),
        ("string", "", '""'),
        ("boolean", "TRUE", "true"),
        ("boolean", "0", "false"),
        ("array", '[1.10, "a"]', '[1.10,"a"]'),
    ],
)
def test_a_cell_takes_the_schemas_type(typed, kind, cell, expected):
    assert typed(cell, {"type": kind}) == expected


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *(("number", cell) for cell in ["1,234", "NaN", "1_000", "007", "$5", "1,23,4", "١٢", "1e99999"]),
        *(("integer", cell) for cell in ["1.5", "1.000", "1.23E+18", "9" * 5000]),
        ("boolean", "maybe"),
        ("object", "[1]"),
        ("object", "{oops"),
    ],
)
def test_a_cell_that_does_not_fit_stays_text(typed, kind, cell):
    assert typed(cell, {"type": kind}) == f'"{cell}"'


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_beside_semicolons_neither_mark_is_guessed(typed, cell):
    assert typed(cell, {"type": "number"}, ";") == f'"{cell}"'


@pytest.mark.parametrize(
    "rule", [{"$ref": "#/$defs/n"}, {"anyOf": [{"type": "null"}, {"type": "integer"}]}, {"enum": [5]}]
)
def test_types_are_found_through_references_and_alternatives(typed, rule):
    assert typed("5", rule, **{"$defs": {"n": {"type": "integer", "allOf": [{"$ref": "#/$defs/n"}]}}}) == "5"


DATE, TIME = ({"type": "string", "format": form} for form in ("date", "date-time"))


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-01-31", " 2026/1/31", "20260131", "31/01/2026", "1/31/2026", "31.1.2026", "31. 1. 2026", "31-Jan-2026"),
        *("January 31, 2026", "Sat, 31st Jan 2026", "2026年1月31日", "2026-01-31 00:00:00", "1/31/2026 12:00 AM"),
    ],
)
def test_a_date_with_one_meaning_converts(typed, cell):
    assert typed(cell, DATE) == '"2026-01-31"'


@pytest.mark.parametrize(
    "cell", ["01/02/2026", "1.2.2026", "31/01/26", "30/02/2026", "2026-01-31 09:30", "46053", "soon"]
)
def test_any_other_date_stays_text(typed, cell):
    assert typed(cell, DATE) == f'"{cell}"'


@pytest.mark.parametrize(
    ("rule", "cell", "expected"),
    [
        (DATE, "02/02/2026", '"2026-02-02"'),
        (DATE, "", ""),
        ({"anyOf": [DATE, {"type": "null"}]}, "", "null"),
        ({"anyOf": [DATE, {"type": "string"}]}, "31/01/2026", '"31/01/2026"'),
        (TIME, "2026-01-31T09:30:00.120+01:00", '"2026-01-31T09:30:00.120+01:00"'),
        (TIME, "2026-01-31 09:30:00+00", '"2026-01-31T09:30:00+00:00"'),
        (TIME, "31 Jan 2026 9:30 pm UTC", '"2026-01-31T21:30:00Z"'),
        (TIME, "2026-01-31 09:30", '"2026-01-31 09:30"'),
    ],
)
def test_dates_follow_the_schema(typed, rule, cell, expected):
    assert typed(cell, rule) == expected


def test_numbers_keep_every_digit(payloads):
    chance = random.Random(3)
    numbers = [f"{chance.randint(-(10**30), 10**30)}.{chance.randrange(10**25):025}" for _ in range(200)]
    numbers += ["0.00000010", "-0.0"]
    found = payloads("id\n" + "\n".join(numbers), schema={"properties": {"id": {"type": "number"}}})
    assert found == [f'{{"id":{number}}}' for number in numbers]
