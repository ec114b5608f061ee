import csv
import io
import json
import random

import pytest

from ledger.errors import Problem
from ledger.intake.files import limits
from ledger.intake.options import BrokenQuote, DoubtfulQuote

EXPECTED = ['{"id":"007","name":"Stone, Bob"}', '{"id":"8","name":"Ann"}']


@pytest.mark.parametrize(
    "content",
    [
        'id,name\n007,"Stone, Bob"\n8,Ann\n',
        'id,name\r\n007,"Stone, Bob"\r\n8,Ann',
        'id,name\r007,"Stone, Bob"\r8,Ann\r',
        "id;name\n007;Stone, Bob\n8;Ann\n",
        "id\tname\n007\tStone, Bob\n8\tAnn\n",
        "id|name\n007|Stone, Bob\n8|Ann\n",
        "sep=:\r\nid:name\n007:Stone, Bob\n8:Ann\n",
        'id, name\n007, "Stone, Bob"\n8, Ann\n',
        '"id", "name"\n"007", "Stone, Bob"\n"8", "Ann"\n',
        'Orders,\n,\nid,name\n007,"Stone, Bob"\n8,Ann\n',
        "Orders, March, final\nid;name\n007;Stone, Bob\n8;Ann\n",
        '# Exported: 1 May, 2026\nid,name\n007,"Stone, Bob"\n8,Ann\n',
        '\n id , name\n\n007,"Stone, Bob"\n  \n8,Ann\n,\n',
        ',id,name\n0,007,"Stone, Bob"\n1,8,Ann\n',
        '"","id","name"\n"1","007","Stone, Bob"\n"2","8","Ann"\n',
        ',id,name,\n,007,"Stone, Bob",\n,8,Ann,\n',
    ],
)
@pytest.mark.parametrize("name", ["orders.csv", "-"])
def test_a_table_as_people_save_it_gives_the_clean_records(payloads, content, name):
    assert payloads(content, name) == EXPECTED


def test_any_cells_survive_a_round_trip(rows):
    chance = random.Random(2)
    for _ in range(150):
        names = ["id", *(f"c{n}" for n in range(chance.randint(0, 4)))]
        table = [
            [
                str(n),
                *("".join(chance.choices("a1 ,;\t|\"'\n\r\\é\u2028\0=", k=chance.randint(0, 6))) for _ in names[1:]),
            ]
            for n in range(chance.randint(1, 6))
        ]
        out = io.StringIO()
        quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(out, delimiter=chance.choice(",;\t"), quoting=quoting).writerows([names, *table])
        found = rows(out.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])), "-", quotes=True)
        expected = [dict(zip(names, cells, strict=True)) for cells in table]
        assert [json.loads(row.payload) for row in found] == [row.document for row in found] == expected


def test_a_row_has_the_line_that_it_starts_on(rows):
    assert [row.line for row in rows('sep=,\nTitle\nid,note\n1,"two\nlines"\n\n2,x\n')] == [4, 7]


def test_a_skipped_title_is_noted(read):
    assert read("March orders\nsku,n\n1,2\n").notes == ["Line 1 is above the header and was skipped: “March orders”."]


def test_a_value_that_looks_like_a_heading_hides_no_rows(read):
    reading = read("sku,state\n1,TX\n2,ID\n3,WA\n")
    assert (reading.fields, reading.count()) == (["sku", "state"], 3)


def test_headers_take_the_spelling_of_the_schema_and_the_id_field(read):
    schema = {"properties": {"unitPrice": {}}, "required": ["city"]}
    reading = read("ORDER NO ,Unit Price,CITY,Other One\n", schema=schema, id_field="order_no")
    assert reading.fields == ["order_no", "unitPrice", "city", "Other One"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2,Stone, Bob", "beyond the header's last column"),
        ("2", "only 1 of the header's 2"),
        ("Total,12", "totals"),
        ("id,name", "repeats the header"),
        ("1.23457E+18,x", "rounded the ID"),
    ],
)
def test_one_bad_row_is_rejected_alone(rows, line, cause):
    first, bad, last = rows(f"id,name\n1,a\n{line}\n3,c\n")
    assert (first.error, last.error, bad.line, json.loads(bad.payload)) == ("", "", 3, line.split(","))
    assert cause in bad.error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,a\n1,x\n2,"open\n3,y\n', "line 3 has a quote that is never closed"),
        ('id,a\n1,"open\n2,"y"\n', "line 2 has a stray or unclosed quote"),
        ("id,a,a \n1,2,3\n", "line 1 names the column “a” more than once"),
        ("id,,a\n1,,3\n2,x,3\n", "Column 2 has a value on line 3 but no name"),
        (",".join(f"c{n}" for n in range(2001)), "limit of 2,000 columns"),
    ],
)
def test_what_leaves_other_rows_uncertain_refuses_the_file(read, content, message):
    with pytest.raises(Problem, match=message):
        read(content).count()


@pytest.mark.parametrize("mark", "\t,;|")
@pytest.mark.parametrize("between", [[], ["2,Stool,9"], ["2,Stool", "", "2b,Bench,7"]])
def test_a_stray_quote_that_swallows_rows_is_refused_until_someone_says(read, rows, mark, between):
    content = "\n".join(["id,title,n", '1,"Shelf,4', *between, '3,Board 36",5', "4,Lamp,6"]).replace(",", mark)
    with pytest.raises(DoubtfulQuote, match=f"line 2 takes in all up to line {3 + len(between)}"):
        read(content).count()
    apart = [row.document["title"] for row in rows(content, quotes=False) if row.document]
    assert (apart[0], *apart[-2:]) == ('"Shelf', 'Board 36"', "Lamp")
    assert [row.document["id"] for row in rows(content, quotes=True)] == ["1", "4"]


@pytest.mark.parametrize("cell", ["12 Elm St\nSpringfield, IL", "one\ntwo", '{\n"a":1,\n"b":2\n}'])
@pytest.mark.parametrize("mark", "\t,;")
def test_an_ordinary_cell_of_several_lines_is_read(rows, cell, mark):
    quoted = cell.replace('"', '""')
    assert [row.document["a"] for row in rows(f'id{mark}a\n1{mark}"{quoted}"\n')] == [cell]


def test_a_quoted_word_needs_no_quotes(read, payloads):
    content = 'id\ttitle\n5\t"Blue" mug\n'
    with pytest.raises(BrokenQuote, match="line 2"):
        read(content)
    assert payloads(content, quotes=False) == [r'{"id":"5","title":"\"Blue\" mug"}']


def test_a_first_column_with_no_name_is_noted(read):
    assert "first column has no name" in read(",id\n0,a\n").notes[0]
    with pytest.raises(Problem, match="Column 1 has a value on line 3"):
        read(",id\n,a\nnote,b\n").count()


def test_a_large_cell_is_read_whatever_the_hosts_limit(rows):
    assert csv.field_size_limit() == 131_072  # Python's own.
    assert len(rows(f"id,a\n1,{'x' * 200_000}\n")[0].document["a"]) == 200_000
    assert csv.field_size_limit() == 131_072


def test_a_row_past_the_size_limit_is_rejected_alone(rows, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    big, small = rows(f"id,a\n1,{'é' * 50}\n2,x\n")
    assert "larger than the limit" in big.error
    assert not small.error


def test_a_line_with_no_end_in_sight_refuses_the_file(read, monkeypatch):
    monkeypatch.setattr(limits, "SCAN_CHARACTERS", 100)
    with pytest.raises(Problem, match="line 2 is larger than the limit"):
        read(f"id,a\n1,{'x' * 500}\n").count()


def test_cells_are_untyped_text_by_column(read):
    reading = read("Title\nid,n,\n1, 5,\n", schema={"properties": {"n": {"type": "integer"}}})
    assert list(reading.cells()) == [(3, {"id": "1", "n": " 5"})]


def test_cells_that_do_not_line_up_are_a_problem(read):
    with pytest.raises(Problem, match="Line 2 cannot be read"):
        list(read("id,n\n1,2,3\n").cells())
