"""What the kinds share that call an API of JSON over HTTP: the making of one call, and the reading of its reply."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import urllib3

from ledger.providers import checks
from ledger.providers.base import Entry, Reply, Result, TargetError, Verdict
from ledger.providers.http_client import Client, Login, Request
from ledger.providers.transport import AsyncProvider, Deadline, Response

MAX_RETRY_AFTER = 3600
_SEARCHED_BYTES = 2**20  # Far more than is kept, as hiding long tokens makes a reply much shorter.
KNOWN_CODES = {
    "SignInRefused": "The token server refused the credentials.",
    "SignInFailed": "The token server could not be used.",
}


class HttpApi(AsyncProvider):
    known_codes = KNOWN_CODES

    def __init__(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        super().__init__(settings, facts)
        self.client = Client(settings, self.login())

    @abstractmethod
    def login(self) -> Login: ...

    @abstractmethod
    def request(self, entries: Sequence[Entry]) -> Request:
        """The batch call, without what signs it in."""

    @abstractmethod
    def results(self, response: Response, entries: Sequence[Entry]) -> checks.Results:
        """Reads a response that may hold anything at all."""

    async def call(self, entries: Sequence[Entry], deadline: Deadline) -> Reply:
        try:
            response, lapsed = await self.client.send(self.request(entries), deadline)
        except TargetError as error:
            return Reply(failure=error.result)
        reply = self.read(response, entries)
        if lapsed and reply.failure and reply.failure.verdict is Verdict.FAULT:
            reply.failure = checks.LAPSED
        return reply

    def read(self, response: Response, entries: Sequence[Entry]) -> Reply:
        results, hide, hidden = self.results(response, entries), self.client.login.hide, self.client.login.hidden
        if isinstance(results, Result):
            results = hidden(results)
        else:
            results = [hidden(each) if each.code or each.message or each.field else each for each in results]
        reply = checks.reply(results, hide(response.headers.get("X-Request-Id", "")), response.status, response.body)
        if reply.unread:  # Hidden before it is cut, or half a secret would stay.
            start = response.body[:_SEARCHED_BYTES]
            reply.unread = hide(start.decode(json.detect_encoding(start), "replace"))[: checks.UNREAD]
        reply.retry_after = retry_after(response.headers.get("Retry-After"))
        return reply

    def close(self) -> None:
        self.client.reload()


def retry_after(value: object) -> float:
    """The seconds that a Retry-After asks for, as a number or a date. 0 if it is neither."""
    try:
        return min(urllib3.Retry().parse_retry_after(str(value)), MAX_RETRY_AFTER) if value else 0
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def whole_call(response: Response, message: str = "", code: str = "") -> Result:
    """What an error's status alone says of a call. A kind first looks for what its API means differently."""
    verdict = checks.BY_STATUS.get(response.status, Verdict.UNKNOWN)
    if response.status == 503 and "Retry-After" in response.headers:
        verdict = Verdict.THROTTLED
    elif response.status in (301, 307, 308, 402, 405, 406, 410, 415):  # After a 302 or 303 the work may be done.
        verdict = Verdict.FAULT
    elif response.status in (400, 422):
        verdict = Verdict.REFUSED
    said = message or f"The destination answered with HTTP status {response.status}."
    return Result(verdict, code or str(response.status), said)
