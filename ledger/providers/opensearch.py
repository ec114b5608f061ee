"""OpenSearch and Elasticsearch, through `_bulk`.

A write's version is the microsecond at which it was claimed, and the server refuses a lower one. So a write that
arrives late replaces nothing newer, whichever record, revision or installation that came from. A resend repeats the
version of the write in doubt, and is then either the same write again or refused.
"""

import time
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from msgspec import Struct, json

from ledger import payloads
from ledger.errors import Flaw
from ledger.providers import checks, opensearch_replies
from ledger.providers.base import Contract, Entry, Message, Reply, Result, Verdict
from ledger.providers.http_api import HttpApi
from ledger.providers.http_client import Client, Login, Request
from ledger.providers.opensearch_index import Index
from ledger.providers.opensearch_settings import OpenSearchSettings, login_for
from ledger.providers.transport import Deadline, Response

FIRST_ENTRIES, MAX_ENTRIES = 500, 4000
MAX_BYTES = 10 * 2**20  # The limit of Amazon's smallest instances. A server of one's own takes 100 MB.
MAX_ID_BYTES = 512
NDJSON = {"Content-Type": "application/x-ndjson"}
_LINES = b'{"index":{"_id":%b,"version":%d,"version_type":"external_gte"}}\n%b\n'


class _Wire(Struct, gc=False):
    id: str
    lines: bytes


class OpenSearch(HttpApi):
    label = "OpenSearch or Elasticsearch"
    Settings = OpenSearchSettings
    target_settings = ("url", "index")
    fixed_settings = ("key_field",)
    defaults = {"concurrency": 8}  # Calls are large, and a server works on only a few at once.
    known_codes = opensearch_replies.KNOWN_CODES

    def __init__(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        super().__init__(settings, facts)
        self.key_field: str = settings["key_field"]
        self.index = Index(self.client, facts)

    def login(self) -> Login:
        return login_for(self.settings)

    def declare(self) -> Contract:
        keyed = bool(self.key_field)  # Otherwise each record has a document to itself.
        return Contract(
            "_bulk",
            MAX_ENTRIES,
            MAX_BYTES,
            MAX_BYTES,
            "position",
            ordered=keyed,
            resend_window=inf,
            can_find=True,
            can_describe=True,
            overwrites=keyed,
            first_entries=FIRST_ENTRIES,
        )

    def close(self) -> None:
        self.client = Client(self.settings, self.login())  # With AWS credentials that are read afresh.
        self.index = Index(self.client, self.facts)

    def inspect(self) -> dict[str, Any]:
        return self.index.identify()

    def confirm(self) -> str:
        return "The index exists. Only sending a record shows that it may be written to."

    def describe(self) -> dict[str, Any]:
        return self.index.schema()

    def group(self, document: Any) -> str:
        key = payloads.text_at(document, self.key_field) if self.key_field else ""
        if self.key_field and not key:
            message = f"The field '{self.key_field}' must hold the document's ID, as text or a number."
            raise Flaw("InvalidKey", message, self.key_field)
        return key

    def prepare(self, message: Message) -> Entry:
        source = checks.one_line(checks.json_bytes(message.body))
        if source.lstrip()[:1] != b"{":
            raise Flaw("NotAnObject", "A document must be a JSON object.")
        key = self.group(payloads.parse(source)) if self.key_field else message.own_id or message.event_id
        if len(key if key.isascii() else checks.utf8(key)) > MAX_ID_BYTES:
            raise Flaw("InvalidKey", f"A document's ID takes at most {MAX_ID_BYTES} bytes.", self.key_field)
        version = round((message.as_of or time.time()) * 1e6)
        lines = _LINES % (json.encode(key), version, source)
        if len(lines) > self.contract.max_entry_bytes:
            raise checks.too_large(len(lines), self.contract.max_entry_bytes)
        return Entry(len(lines), _Wire(key, lines))

    def request(self, entries: Sequence[Entry]) -> Request:
        query = f"filter_path={opensearch_replies.WANTED}{'&require_alias=true' if self.index.is_alias else ''}"
        return Request("POST", f"{self.index.url}/_bulk?{query}", b"".join([e.wire.lines for e in entries]), NDJSON)

    def results(self, response: Response, entries: Sequence[Entry]) -> checks.Results:
        return opensearch_replies.results(response, [entry.wire.id for entry in entries])

    async def call(self, entries: Sequence[Entry], deadline: Deadline) -> Reply:
        if problem := await self.index.check(deadline.connect_by):
            return Reply(failure=problem)
        reply = await super().call(entries, deadline)
        if reply.results and (problem := await self.index.check(deadline.ends)):
            why = f"The document was taken, but the index failed its check just afterwards: {problem.message}"
            doubt = Result(Verdict.UNKNOWN, "IndexNotConfirmed", why)
            reply.results = [doubt if result.verdict is Verdict.SUCCEEDED else result for result in reply.results]
        return reply

    def find(self, entries: Sequence[Entry]) -> Sequence[bool]:
        found: list[bool] = []
        step = max(1, MAX_BYTES // max((entry.size for entry in entries), default=1))
        for start in range(0, len(entries), step):
            wires = [entry.wire for entry in entries[start : start + step]]
            stored = self.index.sources([wire.id for wire in wires])
            found += [stored.get(wire.id) == wire.lines.split(b"\n")[1].strip() for wire in wires]
        return found
