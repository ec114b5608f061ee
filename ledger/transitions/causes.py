"""Groups failures into causes. Messages that differ only in IDs, numbers or quoted values are one cause."""

import re
from collections.abc import Iterable
from datetime import datetime
from hashlib import blake2b

from ledger.db import sets
from ledger.models import Cause

Failure = tuple[int, str, str]  # Destination, code and message.

_VARIABLE = re.compile(
    r"""
    "(?:[^"\\]|\\.)*(?:"|\\?$) | (?<!\w)'.*?(?:'(?!\w)|$) | `[^`]*` | “[^”]*” | ‘[^’]*’ # quoted, perhaps cut short
    | (?<![\w.+-])[\w.+-]+@[\w.-]*\w | \b(?:[a-z]+://|arn:)\S*[^\s.,;)]                 # addresses
    | \b[a-f]{16,}\b
    | (?<![\w-])(?=[\w-]*\d)[\w-]+(?:[.,:/+][\w-]*\d[\w-]*)*                            # any word with a digit
    """,
    re.VERBOSE | re.DOTALL,
)
# The messages of these checks name the field and the rule, which tell their causes apart, so they are kept whole.
_KEPT_WHOLE = ("SchemaViolation", "MissingGroup")
# Codes for what only the ledger can find. A provider that answers with one must not be taken to mean that.
_RESERVED = {*_KEPT_WHOLE, "ConsumerFailed", "NoReceipt", "DeadLetter", "Restored"}
_LIST_INDEX = re.compile(r"\.\d+(?=[.:])")


def pattern_of(code: str, message: str) -> str:
    """A message without its variable parts. This only groups failures: it does not make a message safe to show."""
    message = message[:1000]  # Matching hostile text takes the square of its length.
    masked = _LIST_INDEX.sub(".*", message) if code in _KEPT_WHOLE else _VARIABLE.sub("…", message)
    return " ".join(masked.split())[:200]


def foreign(code: str) -> str:
    """A provider's code, with a prefix if it is one that the ledger reserves."""
    return f"Provider.{code}" if code in _RESERVED else code


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def cause_ids(failures: Iterable[Failure], now: datetime) -> dict[Failure, int]:
    """The cause of each failure, made where it is the first of its kind."""
    causes = {failure: (*failure[:2], pattern_of(*failure[1:])) for failure in set(failures)}
    if not causes:
        return {}
    prints = {cause: digest(repr(cause)) for cause in set(causes.values())}
    known = Cause.objects.filter(fingerprint__among=list(prints.values())).values_list("fingerprint", "id")
    ids = dict(known)
    # Sorted, so that two workers adding the same causes cannot deadlock.
    if new := sorted((mark, *cause) for cause, mark in prints.items() if mark not in ids):
        columns = sets.transpose(("fingerprint", "destination_id", "code", "pattern"), new)
        sets.insert(Cause, len(new), {**columns, "created_at": now}, "ON CONFLICT DO NOTHING")
        ids = dict(known.all())
    return {failure: ids[prints[cause]] for failure, cause in causes.items()}
