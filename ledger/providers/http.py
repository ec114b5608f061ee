"""Any HTTP API that takes a list of records as JSON and answers for each one."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import urllib3
from urllib3 import exceptions

from ledger import payloads
from ledger.providers import checks, fields
from ledger.providers.base import Contract, Entry, Message, Provider, Reply, Result, TargetError, Verdict
from ledger.providers.http_settings import PLACEHOLDER, SECRET_PREFIX, USUAL_SUCCESS, HttpSettings, codes, fits_header

MAX_REPLY_BYTES = 2**25
MAX_RETRY_AFTER = 3600
# 302 and 303 are absent: a server may answer with them after doing the work.
BY_STATUS = {
    **dict.fromkeys((301, 307, 308, 401, 402, 403, 404, 405, 406, 407, 410, 415), Verdict.FAULT),
    **dict.fromkeys((400, 413, 422), Verdict.REFUSED),
    429: Verdict.THROTTLED,
}
_NO_REFUSAL = re.compile(r"[1235]\d\d")  # Statuses that an API may give for a record that it has stored.
_REFUSAL = re.compile(r"4\d\d|invalid|rejected")
_ID_SLOT = b"\0"  # JSON cannot hold this byte, so it can keep the entry ID's place.


class _Wire(NamedTuple):
    event_id: str
    key: str
    text: bytes


class Http(Provider):
    label = "HTTP API"
    Settings = HttpSettings
    target_settings = ("url",)
    fixed_settings = ()

    def __init__(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        super().__init__(settings, facts)
        before, _, after = PLACEHOLDER.split(settings["envelope"])
        self.before, self.after = f"{before}[".encode(), f"]{after}".encode()
        self.template = PLACEHOLDER.split(settings["entry"])  # Text and placeholders by turns.
        self.id_slots = self.template[1::2].count("id")
        self.verdicts = {
            **dict.fromkeys(codes("" if settings["success_codes"] else USUAL_SUCCESS), Verdict.SUCCEEDED),
            **dict.fromkeys(codes(settings["unknown_codes"]), Verdict.UNKNOWN),
            **dict.fromkeys(codes(settings["retryable_codes"]), Verdict.RETRYABLE),
            **dict.fromkeys(codes(settings["success_codes"]), Verdict.SUCCEEDED),
        }
        retryable = map(int, fields.items(settings["retryable_statuses"]))
        self.by_status = BY_STATUS | dict.fromkeys(retryable, Verdict.THROTTLED)

    @cached_property
    def pool(self) -> urllib3.PoolManager:
        size, timeout = self.settings.get("concurrency") or 10, self.settings.get("timeout") or 10
        return urllib3.PoolManager(maxsize=size, timeout=timeout, retries=False)

    def close(self) -> None:
        self.pool.clear()

    def declare(self) -> Contract:
        # Each entry counts a comma, and the last one needs none.
        room = self.settings["max_bytes"] - len(self.before) - len(self.after) + 1
        matching = "ID" if self.settings["matching"] == "id" else "position"
        window = self.settings["resend_window"]
        return Contract("POST", self.settings["max_entries"], room, room, matching, resend_window=window)

    def inspect(self) -> dict[str, Any]:
        self._secret()  # There is no request that is known to be harmless.
        return {}

    def prepare(self, message: Message) -> Entry:
        values = {
            "payload": checks.json_bytes(message.body),
            "event_id": payloads.dump(message.event_id).encode(),
            "key": payloads.dump(message.token).encode(),
            "id": b'"%s"' % _ID_SLOT,
        }
        text = b"".join([values[part] if turn % 2 else part.encode() for turn, part in enumerate(self.template)])
        size = len(text) + self.id_slots * (len(str(self.contract.max_entries - 1)) - len(_ID_SLOT)) + len(",")
        if size > self.contract.max_entry_bytes:
            raise checks.too_large(size, self.contract.max_entry_bytes)
        return Entry(size, _Wire(message.event_id, message.token, text))

    def send(self, entries: Sequence[Entry]) -> Reply:
        try:
            secret = self._secret()
        except TargetError as error:
            return Reply(failure=error.result)
        headers = urllib3.HTTPHeaderDict({"Content-Type": "application/json", "Accept": "application/json"})
        headers.update(fields.pairs(self.settings["headers"]))
        if secret:
            headers[self.settings["secret_header"]] = secret
        if key_header := self.settings.get("key_header"):
            headers[key_header] = entries[0].wire.key
        batch = b",".join([entry.wire.text.replace(_ID_SLOT, b"%d" % place) for place, entry in enumerate(entries)])
        try:
            response, body = self._post(self.before + batch + self.after, headers)
        except (exceptions.HTTPError, OSError) as error:
            return Reply(failure=_transport_failure(error))
        results = self._results(response.status, checks.document_in(body), entries)
        reply = checks.reply(results, response.headers.get("X-Request-Id", ""), response.status)
        reply.retry_after = _retry_after(response)
        return _without(secret, reply) if secret else reply

    def _post(self, body: bytes, headers: Mapping[str, str]) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        url = self.settings["url"]
        response = self.pool.request("POST", url, body=body, headers=headers, redirect=False, preload_content=False)
        content = bytearray()
        for chunk in response.stream():
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                response.close()
                content.clear()
                break
        response.release_conn()
        return response, bytes(content)

    def _secret(self) -> str:
        name = self.settings["secret_env"]
        secret = os.environ.get(name, "").strip() if name.startswith(SECRET_PREFIX) else ""
        if name and not (secret and fits_header(secret)):
            message = f"The environment variable {name} is not set, or holds something that a header cannot carry."
            raise TargetError(Result(Verdict.FAULT, "NoSecret", message))
        return secret

    def _results(self, status: int, document: Any, entries: Sequence[Entry]) -> checks.Results:
        found = payloads.find(document, self.settings["results"]) if self.settings["results"] else document
        verdict = self.by_status.get(status, Verdict.UNKNOWN)
        if not (200 <= status < 300 or self._itemised(verdict, found)):
            said = (
                checks.text(payloads.find(document, path)) for path in ("message", "error.message", "error", "detail")
            )
            message = next(filter(None, said), f"The destination answered with HTTP status {status}.")
            return Result(verdict, str(status), message)
        if self.contract.matching == "position" or not isinstance(found, list):
            return checks.by_position(len(entries), found, self._result)
        ids = map(str, range(len(entries))) if self.id_slots else (entry.wire.event_id for entry in entries)
        path = self.settings["result_id"]
        return checks.by_id(ids, [(payloads.text_at(item, path), self._result(item)) for item in checks.objects(found)])

    def _itemised(self, verdict: Verdict, found: Any) -> bool:
        """Some APIs answer 400 or 429 having stored part of the call. Making it again would send that part twice."""
        listed = {self._result(item).verdict for item in checks.objects(found) if self._code(item)}
        if verdict is Verdict.REFUSED:
            return bool(listed)
        return verdict is not Verdict.UNKNOWN and bool(listed & {Verdict.SUCCEEDED, Verdict.UNKNOWN})

    def _code(self, item: dict[str, Any]) -> str:
        code = payloads.find(item, self.settings["result_code"])
        return str(code).lower() if isinstance(code, int) else checks.text(code)

    def _result(self, item: dict[str, Any]) -> Result:
        if not (code := self._code(item)):
            return checks.UNREADABLE
        verdict = self.verdicts.get(code.lower()) or self._unlisted(code.lower())
        if verdict is Verdict.SUCCEEDED:
            return Result(verdict)
        message = checks.text(payloads.find(item, self.settings["result_message"]))
        return Result(verdict, code, message or f"The destination answered with the code {code}.")

    def _unlisted(self, code: str) -> Verdict:
        """Until the admin has said what success looks like, any unfamiliar word may be it."""
        refused = not _NO_REFUSAL.fullmatch(code) if self.settings["success_codes"] else _REFUSAL.fullmatch(code)
        return Verdict.PERMANENT if refused else Verdict.UNKNOWN


def _transport_failure(error: Exception) -> Result:
    if isinstance(error, exceptions.NewConnectionError | exceptions.ConnectTimeoutError):
        return checks.NO_CONNECTION
    if isinstance(error, exceptions.LocationValueError):
        return Result(Verdict.FAULT, "InvalidUrl", "The destination's URL is not a usable address.")
    if isinstance(error, exceptions.ReadTimeoutError):
        return checks.TIMED_OUT
    return checks.BAD_CERTIFICATE if checks.bad_certificate(error) else checks.CLOSED


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return min(urllib3.Retry().get_retry_after(response) or 0, MAX_RETRY_AFTER)
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _without(secret: str, reply: Reply) -> Reply:
    """Servers often repeat a credential in their complaint about it, with or without its scheme."""

    def hide(text: str) -> str:
        return text.replace(secret, "[secret]").replace(secret.split()[-1], "[secret]")

    def clean(result: Result) -> Result:
        return Result(result.verdict, hide(result.code), hide(result.message))

    failure = reply.failure and clean(reply.failure)
    return Reply([*map(clean, reply.results)], failure, hide(reply.request_id), reply.status, reply.retry_after)
