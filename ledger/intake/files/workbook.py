"""Reads XLSX workbooks."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ledger.errors import Problem
from ledger.intake.files import limits
from ledger.intake.files.header import Record, filled, find_header, first_rows, names_id
from ledger.intake.files.table import Table
from ledger.intake.files.text import Source

_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]{0,200}?(?<=\s)r=["']([A-Z]{1,7})([0-9]{1,10})["'][^<>]{0,200}(?<!/)>""")
# A program that writes a formula leaves its result out. Only a text result can really be empty.
_UNCALCULATED = re.compile(rb'<c r="([A-Z0-9]+)"(?: s="[0-9]+"| t="n")*><f[^<>]*>[^<>]*</f>(?:<v ?/>|<v></v>)?</c>')
_DIGITS = 15  # What a spreadsheet keeps of a number. Any more are noise from binary fractions.


class _Spoilt(list[str]):
    """A row with a cell that has lost its value."""

    error = ""


class Workbook(Table):
    format = "XLSX"
    encoding = ""

    def __init__(self, source: Source, schema: dict[str, Any] | None, id_field: str) -> None:
        self.notes = []
        try:
            _check_package(source)
            with source() as stream, CalamineWorkbook.from_filelike(stream) as book:
                self.sheet = self._choose(book, id_field)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Problem(f"The workbook is damaged ({error}). Save it again as XLSX or CSV.") from None
        super().__init__(schema, id_field)

    def records(self) -> Iterator[Record]:
        return _records(self.sheet)

    def fault(self, cells: list[str]) -> str:
        return cells.error if isinstance(cells, _Spoilt) else super().fault(cells)

    def _choose(self, book: CalamineWorkbook, id_field: str) -> CalamineSheet:
        """The visible sheet that looks most like data. A tie is refused, as reading one would drop the other."""
        best: tuple[bool, bool] | None = None
        tied: list[str] = []
        chosen, others = None, []
        for entry in book.sheets_metadata:
            if entry.typ != SheetTypeEnum.WorkSheet:
                continue
            if entry.visible != SheetVisibleEnum.Visible:
                self.notes.append(f"The hidden sheet “{entry.name}” was skipped.")
                continue
            sheet = book.get_sheet_by_name(entry.name, load_merged_cells=True)
            if not (head := first_rows(_records(sheet))):
                continue
            header = head[find_header(head, id_field)][1]
            score = names_id(header, id_field), filled(header) > 1
            others.append(entry.name)
            if best is None or score > best:
                best, chosen, tied = score, sheet, []
            if score == best:
                tied.append(f"“{entry.name}”")
        if chosen is None:
            raise Problem("The workbook has no visible sheet with anything in it.")
        if len(tied) > 1:
            raise Problem(f"The sheets {' and '.join(tied)} each hold a table. Save each as a file of its own.")
        others.remove(chosen.name)
        self.notes += [f"The sheet “{name}” was skipped, and “{chosen.name}” read." for name in others]
        return chosen


def _check_package(source: Source) -> None:
    with source() as package, zipfile.ZipFile(package) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Problem("The file is a ZIP archive or another kind of document, not an XLSX workbook.")
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise Problem(
                f"Unpacked, the workbook is larger than the limit of {limits.in_mib(limits.WORKBOOK_BYTES)}. "
                "Save it as CSV."
            )
        for member in archive.infolist():
            with archive.open(member) as stream:
                _check_cells(stream)


def _check_cells(stream: IO[bytes]) -> None:
    """Finds what calamine cannot cope with.

    For one stray value in a far corner it would allocate the whole grid, which aborts the process. A formula
    without a result it would read as an empty cell.
    """
    height, width, tail = 0, 0, b""
    while block := stream.read(limits.MIB):
        if cells := _CELL.findall(tail + block):
            columns, lines = zip(*cells, strict=True)
            height = max(height, *map(int, set(lines)))
            width = max(width, *map(_column_number, set(columns)))
        if height * width > limits.SHEET_CELLS:
            raise Problem(
                f"A sheet reaches row {height:,} and column {width:,}, past the limit of {limits.SHEET_CELLS:,} "
                "cells. Clear any stray cells, or save it as CSV."
            )
        if b"</f>" in block and (formula := _UNCALCULATED.search(tail + block)):
            raise Problem(
                f"The formula in {formula[1].decode()} has never been calculated. "
                "Open the workbook in a spreadsheet and save it again."
            )
        tail = block[-500:]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]  # calamine keeps the empty rows above a table, but not the columns to its left.
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        merged.setdefault(top + 1, []).append((column, bottom + 1))
    spanning: dict[int, tuple[Any, int]] = {}  # By column: a merged cell's value, and the last line it covers.
    for line, found in _values(sheet):
        values: list[Any] = [*margin, *found]
        if spanning and any(value != "" for value in found):
            spanning = {column: span for column, span in spanning.items() if span[1] >= line}
            for column, (value, _) in spanning.items():
                values[column] = value
        for column, last in merged.get(line, ()):
            if column < len(values):
                spanning[column] = values[column], last
        cells = [value if type(value) is str else _text(value) for value in values]
        for value in values:
            if type(value) is not str and (error := _loss(value)):
                cells = _Spoilt(cells)
                cells.error = error
                break
        yield line, cells


def _values(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    line = 1
    try:
        for values in sheet.iter_rows(preserve_errors=True):
            yield line, values
            line += 1
    except BaseException as error:
        # A panic in calamine is no Exception, and its class cannot be imported.
        if type(error).__name__ not in ("OverflowError", "PanicException"):
            raise
        raise Problem(
            f"Row {line:,} of “{sheet.name}” has a number that is formatted as a date or time but is too large to "
            "be one. Change the cell's format."
        ) from None


def _loss(value: Any) -> str:
    if type(value) is CellError:
        return f"A cell holds the spreadsheet error {value.value}."
    if type(value) in (float, int) and not abs(value) < 10**_DIGITS:
        return (
            f"A spreadsheet keeps {_DIGITS} digits of a number, so {_text(value)[:40]} may have been rounded. "
            "Format the column as text and fill it in again."
        )
    return ""


def _text(value: Any) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case float():
            return format(Decimal(f"{value:.{_DIGITS}g}"), "f")
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
    return str(value)
