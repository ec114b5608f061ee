"""Reads CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any, TextIO

from ledger.errors import Problem
from ledger.intake.files import limits
from ledger.intake.files.header import Record, filled, find_header, first_rows, names_id
from ledger.intake.files.table import Table
from ledger.intake.files.text import Text

csv.field_size_limit(max(csv.field_size_limit(), limits.SCAN_CHARACTERS))

_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?:[\r\n]|\Z)', re.IGNORECASE)  # Excel's first line.


class Delimited(Table):
    def __init__(self, text: Text, head: str, schema: dict[str, Any] | None, id_field: str, usual: str) -> None:
        self.text, self.encoding, self.notes = text, text.label, []
        hint = _HINT.match(head)
        self.hinted = bool(hint)
        if hint:
            head = head[hint.end() :]
        fits = {mark: _fit(head, mark, id_field) for mark in (hint[1] if hint else usual + ",;\t|")}
        self.separator = max(fits, key=lambda mark: fits[mark][0])
        self.padded = fits[self.separator][1]
        self.format = "TSV" if self.separator == "\t" else "CSV"
        if self.separator == ";":
            self.doubtful = ".,"  # Spreadsheets write semicolons where the point separates thousands.
        super().__init__(schema, id_field)
        if self.separator not in ",\t":
            self.notes.append(f"Columns are separated by “{self.separator}”.")
        if self.separator == ";" and self.converters:
            self.notes.append("A number such as 1.234 or 1,234 can be read two ways here, so it stays text.")

    def records(self) -> Iterator[Record]:
        with self.text.open("") as stream:
            if self.hinted:
                stream.readline()
            first = line = 1 + self.hinted
            reader = csv.reader(_lines(stream), delimiter=self.separator, skipinitialspace=self.padded, strict=True)
            try:
                for cells in reader:
                    yield line, cells
                    line = first + reader.line_num
            except csv.Error as error:
                raise Problem(f"The row that starts on line {line:,} {_explain(str(error))}") from None


def _fit(head: str, separator: str, id_field: str) -> tuple[tuple[int, ...], bool]:
    """How well a separator explains the first rows, and whether the header has a space after each."""
    rows = first_rows(enumerate(csv.reader(io.StringIO(head, newline=""), delimiter=separator)))
    if not rows:
        return (), False
    place = find_header(rows, id_field)
    header = rows[place][1]
    padded = len(header) > 1 and header[1] != "" and all(cell[0] == " " for cell in header[1:] if cell)
    names = [cell.strip(' "') for cell in header]
    agreeing = sum(len(cells) == len(header) for _, cells in rows[place:])
    return (names_id(names, id_field), filled(header) > 1, agreeing, filled(header)), padded


def _lines(stream: TextIO) -> Iterator[str]:
    longest = limits.SCAN_CHARACTERS
    while line := stream.readline(longest):
        if len(line) == longest:
            raise csv.Error("line limit")
        yield line


def _explain(error: str) -> str:
    if "limit" in error:
        return f"is larger than the limit of {limits.in_mib(limits.ROW_BYTES)}, or has a quote that is never closed."
    if "end of data" in error:
        return "has a quote that is never closed."
    return 'has a stray or unclosed quote. Inside a quoted value, write a quote twice ("").'
