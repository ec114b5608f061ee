"""Turns a table's rows into JSON objects, whatever kind of file holds them."""

import re
from collections.abc import Iterator
from typing import Any

from ledger.errors import Problem
from ledger.intake.files import typed
from ledger.intake.files.header import Record, column_names, find_header, first_rows, is_id
from ledger.intake.files.reading import Reading, oversized, too_long
from ledger.intake.rows import Row
from ledger.payloads import dump

_TOTALS = {form for word in ("total", "totals", "subtotal", "grand total") for form in (word.title(), word.upper())}
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


class Table(Reading):
    """A subclass supplies `records`, and calls this constructor once they can be read."""

    doubtful = ","  # See typed.converter.

    def __init__(self, schema: dict[str, Any] | None, id_field: str) -> None:
        head = first_rows(self.records())
        place = find_header(head, id_field) if head else 0
        header = head[place] if head else (0, [])
        types = typed.field_types(schema)
        self.header_line, self.columns = header[0], column_names(header, types, id_field)
        self.fields = [name for name in self.columns if name]
        self.unnamed = [index for index, name in enumerate(self.columns) if not name]
        self.id_column = next((index for index, name in enumerate(self.columns) if is_id(name, id_field)), None)
        self.id_heading = "" if self.id_column is None else header[1][self.id_column]
        self.converters = [
            (name, convert)
            for name in self.fields
            if (convert := typed.converter(types.get(name, set()), self.doubtful))
        ]
        for line, cells in head[:place]:
            title = " ".join(" ".join(cells).split())
            self.notes.append(f"Line {line} is above the header and was skipped: “{title[:80]}”.")

    def records(self) -> Iterator[Record]:
        """Every row of the file, titles and blank ones included."""
        raise NotImplementedError

    def count(self) -> int:
        return sum(1 for _ in self._body())

    def rows(self) -> Iterator[Row]:
        columns, converters, unnamed = self.columns, self.converters, self.unnamed
        for line, cells in self._body():
            if error := self.fault(cells):
                text = dump(cells)
                yield oversized(line, text) if too_long(text) else Row(line, text, error=error)
                continue
            document: dict[str, Any] = dict(zip(columns, cells, strict=False))
            if unnamed:
                del document[""]
            for name, convert in converters:
                if (value := convert(document[name])) is typed.ABSENT:
                    del document[name]
                else:
                    document[name] = value
            payload = dump(document)
            if converters and "E-" in payload:
                payload = dump(typed.without_exponents(document))
            yield oversized(line, payload) if too_long(payload) else Row(line, payload, document=document)

    def cells(self) -> Iterator[tuple[int, dict[str, str]]]:
        """A row whose cells don't line up with the header raises Problem, as there is no saying which is which."""
        for line, cells in self._body():
            if error := self._misfit(cells):
                raise Problem(f"Line {line:,} cannot be read. {error}")
            yield line, {name: cell for name, cell in zip(self.columns, cells, strict=False) if name}

    def fault(self, cells: list[str]) -> str:
        """Why this row cannot become a record, if it cannot."""
        if len(cells) != len(self.columns) and (error := self._misfit(cells)):
            return error
        if self.id_column is not None:
            event_id = cells[self.id_column]
            if event_id in _TOTALS:
                return "This looks like a row of totals, not a record."
            if event_id == self.id_heading:
                return "This row repeats the header."
            if "E+" in event_id and _ROUNDED.fullmatch(event_id):
                return (
                    f"A spreadsheet has rounded the ID to {event_id}. Format the column as text and fill it in again."
                )
        return ""

    def _misfit(self, cells: list[str]) -> str:
        width = len(self.columns)
        if len(cells) < width:
            return f"The row has only {len(cells):,} of the header's {width:,} columns."
        if "".join(cells[width:]).strip():
            return (
                f"The row has values beyond the header's last column, “{self.columns[-1]}”. "
                "A column may lack a name, or a value that holds the separator may lack its quotes."
            )
        return ""

    def _body(self) -> Iterator[Record]:
        header_line, unnamed = self.header_line, self.unnamed
        for record in self.records():
            line, cells = record
            if line <= header_line or not cells or not (cells[0].strip() or "".join(cells).strip()):
                continue
            for index in unnamed:
                if index < len(cells) and cells[index].strip():
                    raise Problem(
                        f"Column {index + 1} has a value on line {line:,} but no name in the header on line "
                        f"{header_line:,}. Name the column or remove it."
                    )
            yield record
