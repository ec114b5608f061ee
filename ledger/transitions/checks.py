"""The checks that a payload must pass for its destination. Intake, corrections and claims all apply them."""

from functools import lru_cache
from typing import Any

from msgspec import Struct

from ledger import logs, payloads, schemas
from ledger.errors import Flaw
from ledger.models import Destination
from ledger.providers.base import Attributes, Entry, Message, TargetError
from ledger.text import UNSTORABLE
from ledger.transitions import references, target_schemas
from ledger.transitions.causes import digest

log = logs.logger(__name__)

SAMPLE_TOKEN = "0" * 32
LONGEST_GROUP = 500  # An index entry on PostgreSQL holds about 2,700 bytes.


class Findings(Struct, gc=False):
    """What the checks found in a payload: its group, its reference, and its first flaw if it has one."""

    group: str = ""
    reference: str | None = None
    reference_from: str | None = None
    flaw: Flaw | None = None
    passed: int | None = None  # The digest of the schemas that it was found to fit.


class Checks:
    def __init__(self, destination: Destination) -> None:
        self.provider, self.policy = destination.provider, destination.policy
        self.destination, self.may_refresh = destination, True
        self.grouped = bool(self.provider.contract.ordered or self.provider.settings.get("group_field"))
        self._take_rules()

    def examine(
        self, event_id: str, payload: str, document: Any, attributes: Attributes | None = None, group: str = ""
    ) -> Findings:
        """Checks a payload, and reads its group and reference.

        `document` is the parsed payload, or None if it is not JSON. A `group` that came with the payload is kept,
        unless records replace each other by key: only the key can then keep them in order.
        """
        found = Findings("" if self.provider.contract.overwrites else group)
        if self.policy.reference_field:
            found.reference, found.reference_from = references.of(document, self.policy.reference_field)
        try:
            if self.grouped and not found.group:
                found.group = self._group(document)
            self.entry(Message(event_id, payload, attributes, found.group, SAMPLE_TOKEN), document)
            found.passed = self.digest
        except Flaw as flaw:
            found.flaw = flaw.with_traceback(None)
        return found

    def entry(self, message: Message, document: Any = None, passed: int | None = None) -> Entry:
        """Returns the message as an entry of a request. Raises Flaw if it must not be sent.

        A payload that has `passed` the very same schemas is not put to them again.
        """
        if self.grouped and not message.group:
            message.group = self._group(payloads.parse(message.body))
        if self.digest not in (None, passed):
            document = payloads.parse(message.body) if document is None else document
            if flaws := (self.policy.schema and schemas.flaws(self.policy.schema, document)) or self._against(document):
                raise flaws[0]
        try:
            return self.provider.prepare(message)
        except (Flaw, TargetError):
            raise
        except Exception as error:  # One record that trips a provider up must not stop the others.
            log.exception("Could not prepare a record for %s", self.destination)
            raise Flaw("Unpreparable", f"It could not be put into a request: {type(error).__name__}.") from None

    def _against(self, document: Any) -> list[Flaw]:
        """What the target's own rules say. The first time that they object, they are read afresh if that is allowed."""
        flaws = schemas.flaws(self.rules, document, schemas.TARGET_CODE) if self.rules else []
        if flaws and self.may_refresh:
            self.may_refresh = False
            target_schemas.refresh(self.destination)
            self._take_rules()
            return self._against(document)
        return flaws

    def _take_rules(self) -> None:
        self.rules = self.destination.target_schema
        self.digest = _digest_of(self.policy.schema, self.rules)

    def _group(self, document: Any) -> str:
        group = self.provider.group(document)
        if UNSTORABLE.search(group):
            field = self.provider.settings.get("group_field") or ""
            raise Flaw("InvalidGroup", "The record's group holds a forbidden character.", field)
        return group if len(group) <= LONGEST_GROUP else f"{group[: LONGEST_GROUP - 20]}{digest(group)}"


@lru_cache(maxsize=256)
def _digest_of(own_schema: str, target_schema: str) -> int | None:
    return digest(f"{own_schema}\0{target_schema}") if own_schema or target_schema else None
