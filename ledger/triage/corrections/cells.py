"""Works out what a person changed in one row of a file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.errors import Problem
from ledger.intake.files.header import fold
from ledger.triage.corrections import faults, mangling, sheets, values
from ledger.triage.corrections.splicing import Node, Path, name_of, outline, splice
from ledger.triage.corrections.subjects import Subject
from ledger.triage.export import inert

REMOVE, NULL = "[remove]", "[null]"
NEW_FIELD = mangling.Damage("It would add a field that the record does not have")


class Mangled(NamedTuple):
    column: str
    before: str
    after: str
    damage: mangling.Damage


@dataclass
class RowReader:
    accepted: Collection[str]  # The columns whose cells are applied even where they look mangled.
    doubtful: str = ","
    mangled: list[Mangled] = field(default_factory=list)

    def is_edit(self, column: str, before: str, after: str, is_text: bool = True) -> bool:
        if before == after:
            return False
        if column in self.accepted or not (damage := mangling.damage(before, after, is_text)):
            return True
        self.mangled.append(Mangled(column, before, after, damage))
        return False

    def check_id(self, column: str, event_id: str, cell: str) -> None:
        before, after = values.show(event_id), uninert(cell, values.show(event_id))
        if before != after:
            if not (damage := mangling.damage(before, after)) or damage.edited:
                raise Problem("The event ID cannot be changed. If you sorted the sheet, sort all columns together.")
            self.mangled.append(Mangled(column, before, after, damage))

    def from_sheet(self, payload: str, columns: Mapping[Path, str], cells: Mapping[str, str], subject: Subject) -> str:
        """The exported `payload` with the edited cells applied."""
        root, texts, edits = outline(payload), {}, dict[Path, str | None]()
        for path, column in columns.items():
            if root and path and not root.at(path):
                path = _respelt(root, path, columns)
            before = sheets.cell(payload, root, path)
            after, node = uninert(cells[column], before), root.at(path) if root else None
            if before == after or (not before and not after.strip()):
                continue
            if root and path and not node and column not in self.accepted and path not in sheets.wanted(subject, root):
                self.mangled.append(Mangled(column, before, after, NEW_FIELD))  # It may be a column of remarks.
                continue
            if not self.is_edit(column, before, after, not node or values.kind_of(node.raw) == values.TEXT):
                continue
            if bool(root) != bool(path):
                raise Problem(f"The column {column} is not for this record.")
            if not root:
                return values.read(after, payload)
            if after.strip().lower() in (REMOVE, NULL):
                edits[path] = None if after.strip().lower() == REMOVE else "null"
            elif not after.strip() and node and values.kind_of(node.raw) != values.TEXT:
                raise Problem(f"{column} was emptied. Write {REMOVE} to drop the field, or {NULL} for no value.")
            else:
                texts[path] = values.read(after, values.plain(node.raw) if node else "")
        if not root or not (edits or texts):
            return payload
        return splice(root, edits | faults.retyped(root, texts, subject.schema, self.doubtful))

    def from_table(self, payload: str, whole: str) -> str:
        """A row of a table stands for the whole payload, but its cells cannot say how a value was written."""
        old, new = outline(payload), outline(whole)
        if not old or not new or old.is_list:
            return whole
        edits: dict[Path, str | None] = {
            node.path: None for step, node in old.children.items() if step not in new.children
        }
        for step, node in new.children.items():
            was = old.children.get(step)
            if not was:
                edits[node.path] = node.raw
                continue
            before, after = (values.show(values.plain(each.raw)) for each in (was, node))
            kind, given = values.kind_of(was.raw), values.kind_of(node.raw)
            if self.is_edit(step, before, after, kind == values.TEXT):
                edits[node.path] = _of_kind(node, was) if given == values.TEXT else node.raw
            elif before == after and given not in (kind, values.TEXT):
                edits[node.path] = node.raw  # The schema gave the cell its type.
        return splice(old, edits)


def _of_kind(new: Node, old: Node) -> str:
    text, kind = values.plain(new.raw), values.kind_of(old.raw)
    try:
        return new.raw if kind == values.NULL else values.encode(text, kind, old.raw)
    except Problem as problem:
        raise Problem(f"{name_of(new.path)}: {problem}") from None


def _respelt(root: Node, path: Path, columns: Collection[Path]) -> Path:
    """A heading in another case, or with other spaces, still names its field."""
    node: Node | None = root
    for step in path:
        children = node.children if node else {}
        alike = [child for name, child in children.items() if fold(name) == fold(step)]
        node = children.get(step) or (alike[0] if len(alike) == 1 else None)
    return node.path if node and node.path not in columns else path


def uninert(cell: str, exported: str = "") -> str:
    """Undoes `export.inert`. A spreadsheet may have dropped the apostrophe already."""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return (
        cell[1:] if cell != exported and cell[:1] == "'" and (inert(cell[1:]) == cell or exported[:1] != "'") else cell
    )
