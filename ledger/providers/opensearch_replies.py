"""What the replies of OpenSearch and Elasticsearch mean."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ledger.providers import checks
from ledger.providers.base import Result, Verdict
from ledger.providers.http_api import whole_call
from ledger.providers.transport import Response

# All that is read of a reply. AWS checks a signature against commas that are escaped.
WANTED = "items.index._id%2Citems.index.status%2Citems.index.error%2Citems.index.result"
WRITTEN = Result(Verdict.SUCCEEDED)
MISMATCHED = Result(Verdict.UNKNOWN, "WrongDocument", "The reply names another document in this record's place.")
DROPPED = Result(Verdict.PERMANENT, "DroppedByPipeline", "The index's ingest pipeline dropped the document.")
# Errors that are the index's, whatever their status: a full disk is a 429, and a closed index a 400.
FAULTS = {
    "cluster_block_exception": "Writes are blocked, by a setting or because a disk is full.",
    "index_closed_exception": "The index is closed.",
    "index_not_found_exception": "The index does not exist.",
    "routing_missing_exception": "The index requires a routing value, which this kind does not send.",
    "security_exception": "The credentials were refused, or may not do this.",
}
KNOWN_CODES = FAULTS | {
    "mapper_parsing_exception": "A value does not fit the index's mapping.",
    "document_parsing_exception": "A value does not fit the index's mapping.",
    "strict_dynamic_mapping_exception": "The document has a field that the index's mapping does not allow.",
    "illegal_argument_exception": "The server refused the document.",
    "version_conflict_engine_exception": "The index holds a later version of the document.",
    "rejected_execution_exception": "The server has too many writes waiting.",
    "es_rejected_execution_exception": "The server has too many writes waiting.",
    "circuit_breaking_exception": "The server is short of memory.",
    "unavailable_shards_exception": "The document's shard is not available.",
    "IndexReplaced": "The index was deleted and exists again, and no admin has accepted it yet.",
    "IndexNotConfirmed": "The document was accepted, but its index could not be shown to be the right one.",
    "IndexNotChecked": "The server did not say in time whether the index exists.",
    "NotOneIndex": "The target is not a single index.",
    "WrongDocument": MISMATCHED.message,
    DROPPED.code: DROPPED.message,
}
# An error names its field only in its reason.
_FIELD = re.compile(
    r"(?:failed to parse field|object mapping for|add mapping for field) \[(?P<path>.+?)\]"
    r'|immense term in field="(?P<long>.+?)"'
    r"|dynamic introduction of \[(?P<name>.+?)\] within \[(?:_doc|(?P<parent>.+?))\]"
)


def results(response: Response, ids: Sequence[str]) -> checks.Results:
    """Reads the reply to a `_bulk` call with these document IDs."""
    if response.status != 200:
        return failure(response)
    document = checks.document_in(response.body)
    items = document.get("items") if isinstance(document, dict) else None
    if not isinstance(items, list):
        return checks.UNREADABLE
    if len(items) != len(ids):
        return checks.MISCOUNTED
    found = [_result(item, sent) for item, sent in zip(items, ids, strict=True)]
    # A bad document and a missing pipeline or write index get this same error. Bisection tells them apart.
    if all(each.verdict is Verdict.PERMANENT and each.code == "illegal_argument_exception" for each in found):
        return replace(found[0], verdict=Verdict.REFUSED)
    return found


def failure(response: Response) -> Result:
    """What a reply with an error's status means for the whole request."""
    document = checks.document_in(response.body)
    code, message = _wording(document.get("error", document.get("message")) if isinstance(document, dict) else None)
    return (
        Result(Verdict.FAULT, code, message or FAULTS[code]) if code in FAULTS else whole_call(response, message, code)
    )


def _result(item: Any, sent: str) -> Result:
    about = item.get("index") if isinstance(item, dict) else None
    if not isinstance(about, dict) or type(status := about.get("status")) is not int:
        return checks.UNREADABLE
    if about.get("_id") != sent:
        return MISMATCHED
    if about.get("result") == "noop":
        return DROPPED
    if "error" not in about:
        return WRITTEN if status in (200, 201) else checks.UNREADABLE
    code, message = _wording(about["error"])
    code, message = code or str(status), message or f"The server answered with status {status}."
    if code in FAULTS:
        return Result(Verdict.FAULT, code, message)
    if status == 400:
        return Result(Verdict.PERMANENT, code, message, field=_field_in(message))
    # A 409 proves only that this write was not made: the later version may be anyone's. A retry has a later one yet.
    return Result(Verdict.RETRYABLE if status == 409 else checks.BY_STATUS.get(status, Verdict.UNKNOWN), code, message)


def _wording(error: Any) -> tuple[str, str]:
    """An error's type, and its reason with that of its cause. A proxy in front of the server may give only text."""
    error = error if isinstance(error, dict) else {"reason": error}
    reasons = [checks.text(each.get("reason")) for each in checks.objects([error, error.get("caused_by")])]
    return checks.text(error.get("type")), ": ".join(filter(None, reasons))


def _field_in(reason: str) -> str:
    found = _FIELD.search(reason)
    return ".".join(filter(None, found.group("path", "long", "parent", "name"))) if found else ""
