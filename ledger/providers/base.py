"""What every kind of destination declares and answers. Nothing here knows of the database."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import inf
from typing import Any, ClassVar

from django import forms
from msgspec import Struct

from ledger import payloads
from ledger.errors import Flaw, Problem

# As SQS writes them: {"name": {"DataType": "String", "StringValue": "x"}}, with any BinaryValue in base64.
Attributes = dict[str, dict[str, str]]

RECEIPT_ATTRIBUTE = "batchops.receipt"
DECLARED = "The destination answered with a code that its settings list."  # What a viewer reads beside such a code.


class Verdict(StrEnum):
    """What a reply means, for one entry or for a whole call."""

    SUCCEEDED = "succeeded"
    RETRYABLE = "retryable"  # Not written, and may work later.
    THROTTLED = "throttled"  # Not written: slow down.
    PERMANENT = "permanent"  # Not written, and never will be as it is.
    UNKNOWN = "unknown"  # May have been written.
    FAULT = "fault"  # Not written, through no fault of the record: credentials, permission, a missing target.
    UNSENT = "unsent"  # Whole calls only: provably never left.
    REFUSED = "refused"  # Whole calls only: turned down over some entry or the size, so the call is split.


class Message(Struct, gc=False):
    """One revision of a record."""

    event_id: str  # Records may share it, where each was set apart as a record of its own.
    body: str
    attributes: Attributes | None = None  # Those that came in with it. The provider adds the configured ones.
    group: str = ""
    token: str = ""  # Random for each revision: the deduplication ID or idempotency key.
    receipt: str = ""  # For RECEIPT_ATTRIBUTE, where the destination takes receipts.
    trace: str = ""  # The X-Ray trace header of a relayed message.
    own_id: str = ""  # The event ID that it was given when it was set apart, if it was.
    # The Unix time of its claim, or of the claim of the write in doubt that this one only repeats. 0 in a mere check.
    as_of: float = 0


class Entry(Struct, gc=False):
    """A message in the provider's own form, with the bytes that it counts towards a call's limit."""

    size: int
    wire: Any


class Result(Struct, gc=False):
    verdict: Verdict
    code: str = ""
    message: str = ""
    message_id: str = ""
    field: str = ""  # The path of the payload's field at fault.
    retry_after: float = 0  # Seconds, for this entry alone.


class Reply(Struct):
    """One call's answer: `results` in the order of the entries, or else one `failure` that covers them all."""

    results: Sequence[Result] = ()
    failure: Result | None = None
    request_id: str = ""
    status: int | None = None
    retry_after: float = 0
    unread: str = ""  # The start of a reply that left a record unknown.


@dataclass(frozen=True)
class Contract:
    operation: str
    max_entries: int
    max_bytes: int
    max_entry_bytes: int
    matching: str  # How results find their entries: "ID", "position" or "key".
    ordered: bool = False  # Only one record of a group is under way at a time.
    resend_window: float = 0  # Seconds for which the provider ignores a repeated token.
    can_find: bool = False  # `Provider.find` works.
    carries_receipts: bool = False
    carries_attributes: bool = False  # A message's own attributes go with it, so the editor offers them.
    overwrites: bool = False  # A record replaces whatever an earlier one of its group wrote.
    can_describe: bool = False  # `Provider.describe` works.
    metered: bool = False  # The account has only so many calls a day, so probes and read-backs grow rare.
    first_entries: int = 0  # If set, calls start at this size, and are larger only while their replies come quickly.

    def __post_init__(self) -> None:
        if self.overwrites:  # Only in order can a retry or a replay be kept from undoing a later record.
            object.__setattr__(self, "ordered", True)

    @property
    def rate_step(self) -> int:
        """How many records a `rate` lets go at a time. Where calls are counted, each counts as a full one."""
        return self.max_entries if self.metered else 1

    @property
    def undone_by_late_writes(self) -> bool:
        """Whether a call that lands late can replace a later record. A target that always ignores repeats won't."""
        return self.overwrites and self.resend_window != inf


class TargetError(Problem):
    """A read-only call to the target failed. `result` says whose fault that is."""

    def __init__(self, result: Result, forbidden: bool = False) -> None:
        super().__init__(f"{result.message} ({result.code})")
        self.result = result
        self.forbidden = forbidden  # The credentials may not read, which says nothing about writing.


class Provider(ABC):
    """One kind of destination. An instance is shared by threads, and makes its client only on first use."""

    label: ClassVar[str]
    Settings: ClassVar[type[forms.Form]]  # The kind's own settings, for the command line and the page alike.
    target_settings: ClassVar[tuple[str, ...]]  # Those that say where records go, the main one first.
    public_settings: ClassVar[tuple[str, ...]] = ()  # Those that never hold a secret, and so `config` may print.
    fixed_settings: ClassVar[tuple[str, ...]] = ("group_field",)  # Those that cannot change once there are records.
    headings: ClassVar[Mapping[str, str]] = {}  # For a long form: the settings that start a section, with its heading.
    group_facts: ClassVar[tuple[str, ...]] = ()  # The facts, each true or false, that `group` depends on.
    defaults: ClassVar[Mapping[str, Any]] = {}  # For the common settings whose usual default does not suit it.
    known_codes: Mapping[str, str] = {}  # The error codes that viewers may read, each with the sentence that they get.

    def __init__(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        """`settings` holds the kind's own and the common ones; `facts` is what `inspect` last returned."""
        self.settings, self.facts = settings, facts

    @abstractmethod
    def declare(self) -> Contract: ...

    @cached_property
    def contract(self) -> Contract:
        return self.declare()

    def inspect(self) -> dict[str, Any]:
        """Checks the target without writing to it, and returns the facts to keep. Raises TargetError."""
        return {}

    def describe(self) -> dict[str, Any] | None:
        """Reads the target's own rules for a payload, as a JSON Schema with no `$ref`. Raises TargetError.

        It must allow all that the target takes. See `schemas.CELL_TYPES` and `LABELS` for saying more than that.
        """
        return None

    def confirm(self) -> str:
        """After `inspect`, when a person asks: says what is now known of the target. Raises TargetError."""
        return "The settings pass. Only sending a record shows that the target takes one."

    def group(self, document: Any) -> str:
        """The group of a parsed payload, or "" where this destination has none. Raises Flaw."""
        field = self.settings.get("group_field")
        group = payloads.text_at(document, field) if field else ""
        if field and not group:
            raise Flaw("MissingGroup", f"The field '{field}' must hold the record's group.", field)
        return group

    @abstractmethod
    def prepare(self, message: Message) -> Entry:
        """Raises Flaw for a message that the provider would refuse."""

    @abstractmethod
    def send(self, entries: Sequence[Entry]) -> Reply:
        """Makes exactly one request, with each entry's position as its entry ID."""

    def close(self) -> None:  # noqa: B027
        """Lets go of connections and credentials. The next call makes them afresh."""

    def find(self, entries: Sequence[Entry]) -> Sequence[bool]:
        """Which entries are at the destination, exactly as sent. Raises TargetError."""
        return [False] * len(entries)
