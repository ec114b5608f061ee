"""Checks that several kinds make before sending, and on what comes back."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ledger.errors import Flaw
from ledger.providers.base import Reply, Result, TargetError, Verdict

_skim = msgspec.json.Decoder(msgspec.Raw).decode
UNREAD = 2000  # Characters kept of a reply that could not be read.
Results = list[Result] | Result  # One for each entry, or one failure for them all.

UNREADABLE = Result(Verdict.UNKNOWN, "UnreadableReply", "The destination answered, but its reply could not be read.")
MISSING = Result(Verdict.UNKNOWN, "MissingFromReply", "The reply does not mention this record.")
REPEATED = Result(Verdict.UNKNOWN, "RepeatedInReply", "The reply mentions this record more than once.")
MISCOUNTED = Result(
    Verdict.UNKNOWN, "WrongReplyLength", "The reply does not have one result for each record, so none can be matched."
)
CLOSED = Result(Verdict.UNKNOWN, "ConnectionClosed", "The connection closed before the whole reply had arrived.")
TIMED_OUT = Result(Verdict.UNKNOWN, "ReadTimeout", "The request was sent, but no reply came in time.")
NO_CONNECTION = Result(Verdict.UNSENT, "ConnectionFailed", "No connection could be made to the destination.")
WITHDRAWN = Result(Verdict.UNSENT, "Withdrawn", "The batch was taken back before it was sent.")
LAPSED = Result(Verdict.UNSENT, "SignInLapsed", "The sign-in had lapsed, so nothing was stored. It has been renewed.")
BAD_CERTIFICATE = Result(Verdict.FAULT, "BadCertificate", "The destination's TLS certificate could not be verified.")

# The statuses that mean the same from any server or proxy, each of which says that the request was not acted on.
BY_STATUS = {
    **dict.fromkeys((401, 403, 404, 407, 411, 431), Verdict.FAULT),
    **dict.fromkeys((408, 421, 425), Verdict.RETRYABLE),
    413: Verdict.REFUSED,
    429: Verdict.THROTTLED,
}


def utf8(value: str) -> bytes:
    try:
        return value.encode()
    except UnicodeEncodeError:
        raise Flaw("InvalidCharacter", "The record holds half of a Unicode surrogate pair.") from None


def json_bytes(body: str) -> bytes:
    """The body as it stands, once it is known to be JSON."""
    raw = utf8(body)
    try:
        _skim(raw)
    except (ValueError, RecursionError) as error:
        raise Flaw("NotJson", f"The payload is not valid JSON: {error}.") from None
    return raw


def one_line(json_text: bytes) -> bytes:
    """JSON as a line of JSON Lines. Valid JSON has raw line breaks only between its values, where spaces will do."""
    return json_text.replace(b"\r", b" ").replace(b"\n", b" ")


def too_large(size: int, limit: int) -> Flaw:
    return Flaw("TooLarge", f"The record takes {size:,} bytes, and this destination accepts at most {limit:,}.")


def unusable(code: str, message: str) -> TargetError:
    """The error for a target that exists, but cannot take these records."""
    return TargetError(Result(Verdict.FAULT, code, message))


def already_wrapped(target: str, field: str) -> Flaw:
    words = f"The payload is an envelope from this very {target}, and would be wrapped twice. Send its '{field}' alone."
    return Flaw("AlreadyWrapped", words)


def document_in(body: bytes) -> Any:
    """A reply's JSON, or None."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(body)
    try:  # Slower, but it does not refuse a whole reply over a byte-order mark, or one bad character in a message.
        return json.loads(body.decode(json.detect_encoding(body), "replace"))
    except (ValueError, RecursionError):
        return None


def text(value: Any) -> str:
    """A reply's field, if it is text."""
    return value if isinstance(value, str) else ""


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a reply's list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def by_id(ids: Iterable[str], found: Iterable[tuple[Any, Result]]) -> list[Result]:
    """Puts results in the order of the entries' IDs."""
    results: dict[str, Result] = {}
    for entry_id, result in found:
        if isinstance(entry_id, str):
            results[entry_id] = REPEATED if entry_id in results else result
    return [results.get(entry_id, MISSING) for entry_id in ids]


def by_position(count: int, found: Any, read: Callable[[dict[str, Any]], Result]) -> Results:
    if not isinstance(found, list):
        return UNREADABLE
    if len(found) != count:
        return MISCOUNTED
    return [read(item) if isinstance(item, dict) else UNREADABLE for item in found]


def reply(results: Results, request_id: str = "", status: int | None = None, body: bytes = b"") -> Reply:
    each, failure = ((), results) if isinstance(results, Result) else (results, None)
    doubtful = Verdict.UNKNOWN in {result.verdict for result in ([failure] if failure else each)}
    return Reply(each, failure, request_id, status, unread=body[:UNREAD].decode(errors="replace") if doubtful else "")


def is_no_news(result: Result) -> bool:
    """Whether a call's failure says nothing of the destination or the records, which just go again."""
    return result is WITHDRAWN or result is LAPSED


def bad_certificate(error: BaseException | None) -> bool:
    """Whether a connection failed because the server's certificate could not be verified."""
    from ssl import SSLCertVerificationError

    while error and not isinstance(error, SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def succeeded(message_id: Any) -> Result:
    """A success, given the ID that the provider gave the entry. Without that evidence it is unknown."""
    return Result(Verdict.SUCCEEDED, "", "", message_id) if message_id and isinstance(message_id, str) else UNREADABLE


def leaves(document: Any) -> Iterator[tuple[str, Any]]:
    """Every plain value in a parsed payload, with its dotted path."""
    waiting = [("", document)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += reversed([(f"{path}.{key}" if path else str(key), child) for key, child in children])
        else:
            yield path, value
