import datetime
import io
import random
import struct
import zipfile

import openpyxl
import pytest

from ledger.errors import Problem
from ledger.intake.files import limits

TABLE = [["id", "n"], [1, 2]]


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    if change:
        change(book)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def formatted(value, number_format):
    def change(book):
        book["Data"]["B2"].number_format = number_format

    return workbook(change, Notes=[["Read me"]], Data=[["id", "v"], [1, value]])


def repacked(content, rename=str, extra=b"", change=lambda name, data: data, added=()):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        for name, data in ({name: old.read(name) for name in old.namelist()} | dict(added)).items():
            member = zipfile.ZipInfo(rename(name), (1980, 0, 0, 0, 0, 0))
            member.extra = extra
            new.writestr(member, change(name, data), zipfile.ZIP_DEFLATED)
    return out.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (123, "00000", "00123"),
        (123456, "00000", "123456"),
        (1234567, "00000\\-0000", "00123-4567"),
        (7, '"INV-"0000', "INV-0007"),
        (5551234, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "555-1234"),
        (2125551234, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(212) 555-1234"),
        (1.5, "00000", "1.5"),
        (-5, "00000", "-5"),
        (1234, "#,##0.00", "1234"),
        (12, '0" kg"', "12"),
        (0.15, "0%", "0.15"),
    ],
)
def test_a_code_is_read_as_shown_and_an_amount_as_its_value(rows, value, number_format, text):
    assert rows(formatted(value, number_format))[0].document["v"] == text


def test_a_code_is_a_number_where_the_schema_wants_one(payloads):
    schema = {"properties": {"v": {"type": "integer"}}}
    assert payloads(formatted(123, "00000"), schema=schema) == ['{"id":"1","v":123}']


def test_a_negative_date_rejects_its_row(rows):
    assert "negative number" in rows(formatted(-3.5, "yyyy-mm-dd"))[0].error


def test_hidden_rows_are_read_and_noted(read):
    def hide(book):
        book["Data"].row_dimensions[2].hidden = True

    reading = read(workbook(hide, Data=TABLE))
    assert reading.count() == 1 and "hides or filters out 1 row" in reading.notes[0]


@pytest.mark.parametrize(
    "oddity",
    [
        {"extra": struct.pack("<HHBI", 0x5455, 5, 7, 0)},  # Promises three times, and holds one.
        {"rename": lambda name: name.replace("/", "\\")},
        {"rename": lambda name: "/" + name},
        {"rename": str.upper},
    ],
)
def test_odd_zip_times_and_member_names_are_read(payloads, oddity):
    assert payloads(repacked(formatted(123, "00000"), **oddity)) == ['{"id":"1","v":"00123"}']


def test_rows_that_share_one_long_text_are_refused_before_it_is_copied(read):
    def change(name, data):
        cells = b"".join(b'<row r="%d"><c r="A%d" t="s"><v>0</v></c></row>' % (n, n) for n in range(3, 10_000))
        return data.replace(b"</sheetData>", cells + b"</sheetData>")

    shared = {"xl/sharedStrings.xml": b"<sst><si><t>" + b"x" * 32_000 + b"</t></si></sst>"}
    with pytest.raises(Problem, match="more text than the limit of 256 MiB"):
        read(repacked(workbook(Data=TABLE), change=change, added=shared))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (42, "42"),
        (999_999_999_999_999, "999999999999999"),
        (19.99 * 3, "59.97"),
        (1e-7, "0.0000001"),
        ("007", "007"),
        (" two\nlines ", " two\nlines "),
        (True, "true"),
        (None, ""),
        (datetime.date(2026, 2, 1), "2026-02-01"),
        (datetime.datetime(2026, 2, 1, 9, 30), "2026-02-01T09:30:00"),
        (datetime.time(9, 30), "09:30:00"),
        (datetime.timedelta(hours=26, seconds=5), "26:00:05"),
    ],
)
def test_a_cell_becomes_text(rows, value, text):
    (row,) = rows(workbook(Data=[["id", "v"], [1, value]]), "-")
    assert row.document == {"id": "1", "v": text}


def test_the_schema_types_cells(payloads):
    schema = {"properties": {"n": {"type": "number"}, "ok": {"type": "boolean"}}}
    content = workbook(Data=[["id", "N", "ok"], [1, 1.234, False]])
    assert payloads(content, schema=schema) == ['{"id":"1","n":1.234,"ok":false}']


def test_an_offset_table_keeps_the_sheets_row_numbers(rows):
    content = workbook(Data=[[], [], [None, "Orders"], [None, "id", "n"], [None, 1, 2], [], [None, 3, 4]])
    assert [(row.line, row.payload) for row in rows(content)] == [(5, '{"id":"1","n":"2"}'), (7, '{"id":"3","n":"4"}')]


@pytest.mark.parametrize(("value", "cause"), [("#DIV/0!", "#DIV/0!"), (4111111111111111, "may have been rounded")])
def test_a_cell_that_has_lost_its_value_rejects_its_row(rows, value, cause):
    good, bad = rows(workbook(Data=[*TABLE, [2, value]]))
    assert not good.error
    assert cause in bad.error


def test_a_formula_that_was_never_calculated_refuses_the_file(read):
    with pytest.raises(Problem, match="formula in B3 has never been calculated"):
        read(workbook(Data=[*TABLE, [2, "=1+1"]]))


@pytest.mark.parametrize("value", [1e11, -1e300])
def test_an_impossible_time_refuses_the_file(read, value):
    def format_as_time(book):
        book["Data"]["B3"].number_format = "[h]:mm"

    with pytest.raises(Problem, match="Row 3 of “Data”"):
        read(workbook(format_as_time, Data=[*TABLE, [2, value]]))


def test_a_merged_cell_counts_for_every_row_it_spans(rows):
    table = [["id", "customer"], [1, "Ann"], [2], [3]]
    content = workbook(lambda book: book["Data"].merge_cells("B2:B3"), Data=table)
    assert [row.document["customer"] for row in rows(content)] == ["Ann", "Ann", ""]


def test_the_data_is_found_among_notes_and_hidden_sheets(read):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    reading = read(workbook(hide, Notes=[["Read me"]], Old=TABLE, Empty=[], Data=TABLE))
    assert reading.count() == 1
    assert reading.notes == ["The hidden sheet “Old” was skipped.", "The sheet “Notes” was skipped, and “Data” read."]


def test_two_sheets_of_records_are_refused(read):
    with pytest.raises(Problem, match="“May” and “June” each hold a table"):
        read(workbook(May=TABLE, June=TABLE))


def test_a_stray_value_in_a_far_corner_is_refused(read):
    with pytest.raises(Problem, match="row 1,048,576 and column 16,384"):
        read(workbook(lambda book: book["Data"].cell(1_048_576, 16_384, "x"), Data=TABLE))


def test_formatting_in_a_far_corner_is_harmless(read):
    def format_corner(book):
        book["Data"].cell(1_048_576, 16_384).number_format = "0.00"

    assert read(workbook(format_corner, Data=TABLE)).count() == 1


def test_a_workbook_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with pytest.raises(Problem, match="Save it as CSV"):
        read(workbook(Data=TABLE))


def test_a_damaged_workbook_is_read_right_or_refused(payloads):
    chance, whole, refused = random.Random(5), workbook(Data=TABLE), 0
    for _ in range(200):
        content = bytearray(whole)
        content[chance.randrange(4, len(content))] ^= 1 << chance.randrange(8)
        try:
            assert payloads(bytes(content)) == ['{"id":"1","n":"2"}']
        except Problem:
            refused += 1
    assert refused
