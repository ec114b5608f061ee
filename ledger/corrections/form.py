"""The editor's form: a payload as fields or as raw text, and the payload that the filled-in form stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from ledger.corrections import schema_errors, values
from ledger.corrections.json_edit import Node, Path, name_of, outline, splice
from ledger.corrections.subjects import Subject, is_of_schema
from ledger.errors import Flaw, Problem

MOST_FIELDS = 250  # Each field posts three values, and Django accepts 1,000 in a request.
_RAW_KEEPS = "\t"


@dataclass
class Field:
    key: str  # Its inputs are named `value-KEY`, `kind-KEY` and `remove-KEY`.
    path: Path
    old: str | None  # As JSON. None for a required field that is absent.
    text: str = ""
    kind: str = values.TEXT
    is_heading: bool = False
    in_list: bool = False
    locked: bool = False
    removed: bool = False
    error: str = ""
    suspect: bool = False
    choices: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def label(self) -> str:
        return f"Item {int(self.path[-1]) + 1}" if self.in_list else self.path[-1] or "(no name)"

    @property
    def within(self) -> str:
        return "".join(f"{step}." for step in self.path[:-1])

    @property
    def kind_label(self) -> str:
        return values.KINDS[self.kind]

    @property
    def depth(self) -> int:
        return min(len(self.path) - 1, 3)

    @property
    def typed(self) -> bool:
        return self.text != values.show(values.plain(self.old))

    @property
    def retyped(self) -> bool:
        return self.old is not None and not self.is_heading and self.kind != values.kind_of(self.old)

    @property
    def lines(self) -> int:
        return min(12, sum(len(line) // 70 + 1 for line in self.text.split("\n")))

    @property
    def blemish(self) -> str:
        text = values.read(self.text)
        if values.has_invisible(text):
            return "It holds invisible characters, shown as [U+…]."
        return "It starts or ends with a space." if text != text.strip() else ""

    def edited(self) -> str | None:
        """Its new value as JSON, or None if it has none."""
        was = values.plain(self.old)
        if not self.typed and (self.old == "null" or not (self.retyped or self.kind == values.NULL)):
            return None
        if self.old == "null" and self.kind == values.NULL:
            self.kind = values.TEXT  # Typing into an empty field is meant to fill it.
        text = "" if self.kind == values.NULL else values.read(self.text, was)
        return values.encode(text, self.kind, self.old)


@dataclass
class Form:
    """The editor's inputs. `base` is the text that they were made from: the current payload, or an earlier draft."""

    subject: Subject
    base: str
    raw: bool = False
    root: Node | None = None
    fields: list[Field] = field(default_factory=list)
    payload: str = ""  # `base` with what was typed, as far as that can be read.
    addition: tuple[str, str] = ("", "")  # A new field's name and value.
    addition_error: str = ""

    def __post_init__(self) -> None:
        self.root, self.payload = outline(self.base), self.base
        self.crowded = bool(self.root and next(islice(self.root.walk(), MOST_FIELDS, None), None))
        self.raw = self.raw or not self.root or self.crowded
        if self.root and not self.raw:
            self.fields = self._fields(self.root)

    @property
    def text(self) -> str:
        return values.show(self.payload, _RAW_KEEPS)

    @property
    def unreadable(self) -> bool:
        """Whether something typed is not in `payload`, and would be lost by going on from there."""
        return bool(self.addition_error) or any(each.error and each.typed for each in self.fields)

    @classmethod
    def carrying(cls, subject: Subject, draft: str, raw: bool = False) -> "Form":
        """A form that goes on from `draft`."""
        form = cls(subject, draft, raw)
        form.fill({})
        if form.raw:  # Raw text is posted whole, so a large draft need not be posted as `base` too.
            form.base = subject.payload
        return form

    def _fields(self, root: Node) -> list[Field]:
        schema, fixed = self.subject.schema, self.subject.id_paths
        wrong, fields = schema_errors.against(schema, self.base), []
        for place, node in enumerate(root.walk()):
            each = Field(str(place), node.path, node.raw, is_heading=bool(node.children))
            each.in_list = bool((up := root.at(node.path[:-1])) and up.is_list)
            each.locked = any(path[: len(node.path)] == node.path for path in fixed)
            if not node.children:
                each.text, each.kind = values.show(values.plain(node.raw)), values.kind_of(node.raw)
            if (fault := wrong.get(node.path)) and not node.children:
                each.choices = fault.choices
                if fault.kinds and each.kind not in fault.kinds and not each.locked:
                    each.kind = fault.kinds[0]
            fields.append(each)
        for place, (path, fault) in enumerate(islice(schema_errors.missing(schema, root).items(), 50)):
            kind = next(iter(fault.kinds), values.TEXT)
            parent = next(path[:end] for end in range(len(path), -1, -1) if root.at(path[:end]))
            last = max((at for at, each in enumerate(fields) if each.path[: len(parent)] == parent), default=-1)
            groups = [path[:end] for end in range(len(parent) + 1, len(path))]
            known = {each.path for each in fields}
            headings = [Field(f"g{place}-{len(at)}", at, None, is_heading=True) for at in groups if at not in known]
            fields[last + 1 : last + 1] = [*headings, Field(f"m{place}", path, None, kind=kind, choices=fault.choices)]
        return fields

    def fill(self, data: Mapping[str, str], tidy: str = "") -> None:
        """Applies the posted inputs to `payload`. `tidy` is the key of a field to clear of invisible characters."""
        if self.raw or not self.root:
            typed = _typed(data.get("text", self.text))
            self.payload = self.payload if typed == self.text else values.read(typed, self.base)
            return
        edits: dict[Path, str | None] = {}
        for each in self.fields:
            if each.locked:
                continue
            each.text = _typed(data.get(f"value-{each.key}", each.text))
            each.kind = kind if (kind := data.get(f"kind-{each.key}", "")) in values.KINDS else each.kind
            each.removed = f"remove-{each.key}" in data
            if each.key == tidy:
                each.text = values.show(values.tidy(values.read(each.text)))
            if each.removed:
                edits[each.path] = None
            elif not each.is_heading and not any(each.path[:end] in edits for end in range(len(each.path))):
                try:
                    if (value := each.edited()) is not None:
                        edits[each.path] = value
                except Problem as problem:
                    each.error = str(problem)
        self.addition = data.get("new-name", "").strip(), data.get("new-value", "")
        self.payload = splice(self.root, edits)
        try:
            self.payload = self._add(outline(self.payload) or self.root, *self.addition)
        except Problem as problem:
            self.addition_error = str(problem)

    def _add(self, root: Node, name: str, text: str) -> str:
        if not name and not text:
            return self.payload
        if not (path := root.named(name) if name else ()):
            raise Problem("Give the new field a name.")
        if root.at(path):
            raise Problem(f"There is already a field called {name}.")
        return splice(root, schema_errors.retyped(root, {path: values.read(text)}, self.subject.schema))


@dataclass
class Review:
    """The check of a filled-in form: whether its payload may be saved, and which fields to look at."""

    form: Form
    messages: dict[Path, str] = field(default_factory=dict)
    absent: set[Path] = field(default_factory=set)  # Required fields that the payload lacks.
    ready: bool = False

    def __post_init__(self) -> None:
        form, subject = self.form, self.form.subject
        objection = subject.objection(form.payload)
        found = schema_errors.against(subject.schema, form.payload)
        self.messages = {path: fault.message for path, fault in found.items()}
        self.absent = {path for path, fault in found.items() if fault.absent}
        absent = [each.path for each in form.fields if each.old is None and not each.is_heading and not each.text]
        for path in absent:  # The schema reports a missing group, but the form shows the fields in it.
            if any(path[:end] in found for end in range(1, len(path))):
                self.messages[path] = schema_errors.MISSING
                self.absent.add(path)
        if objection and not (found and is_of_schema(objection)) and form.payload != subject.payload:
            name = objection.field if isinstance(objection, Flaw) else ""
            self.messages[subject.root.named(name) if name and subject.root else ()] = str(objection)
        self.messages |= {each.path: each.error for each in form.fields if each.error}
        if form.addition_error:
            self.messages[()] = form.addition_error
        self.ready = not objection and not form.addition_error and not any(each.error for each in form.fields)

    def mark(self) -> None:
        """Puts each message by its field, and points at the fields that the failure seems to be about."""
        subject, now = self.form.subject, outline(self.form.payload) if self.form.fields else None
        was, row = subject.root, subject.row
        # A schema failure needs no guess at its field: the payload has just been checked against the schema again.
        guess = was and now and row.error_code != "SchemaViolation"
        suspects = schema_errors.suspects(was, row.error_field, row.error_message) if guess and was else []
        for each in self.form.fields:
            if (at := self._moved(each)) is not None:
                each.error = each.error or self.messages.get(at, "")
            if each.path in suspects and was and now and not each.locked:
                before, after = was.at(each.path), now.at(each.path)
                each.suspect = bool(before and after and before.raw == after.raw)

    def _moved(self, each: Field) -> Path | None:
        """Where a field is in the new payload, once the items before it in its lists are removed."""
        gone = [other.path for other in self.form.fields if other.removed] if self.messages else []
        path = list(each.path)
        for other in gone:
            last = len(other) - 1
            if each.path[: last + 1] == other:
                return each.path if each.path == other and other in self.absent else None
            parent = self.form.root and self.form.root.at(other[:last])
            within = len(path) > last and each.path[:last] == other[:last]
            if parent and parent.is_list and within and int(other[last]) < int(each.path[last]):
                path[last] = str(int(path[last]) - 1)
        return tuple(path)

    @property
    def problems(self) -> list[tuple[str, str]]:
        return [(name_of(path), message) for path, message in self.messages.items()]


def _typed(text: str) -> str:
    return text.replace("\r\n", "\n")  # Browsers post every line end as CRLF.
