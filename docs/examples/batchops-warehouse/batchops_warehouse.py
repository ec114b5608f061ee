"""A kind of destination for a warehouse's batch API.

It takes   {"records": [{"id": "0", "data": PAYLOAD}]}
and gives  {"results": [{"id": "0", "status": "ok", "message": ""}]}
"""

from functools import cached_property

import urllib3
from django import forms

from ledger.providers import checks
from ledger.providers.base import Contract, Entry, Provider, Reply, Result, Verdict
from ledger.providers.fields import UrlField

ENVELOPE = b'{"records":[%s]}'
ENTRY = b'{"id":"%d","data":%s}'
BY_CODE = {"ok": Verdict.SUCCEEDED, "retry": Verdict.RETRYABLE, "busy": Verdict.THROTTLED, "invalid": Verdict.PERMANENT}
BY_STATUS = {
    401: Verdict.FAULT,
    403: Verdict.FAULT,
    404: Verdict.FAULT,
    413: Verdict.REFUSED,
    422: Verdict.REFUSED,
    429: Verdict.THROTTLED,
}


class Warehouse(Provider):
    label = "Warehouse"
    target_settings = ("url",)

    class Settings(forms.Form):
        url = UrlField(label="URL", help_text="The warehouse's batch endpoint.")

    def declare(self):
        room = 1_048_576 - len(ENVELOPE % b"") + 1  # Each entry counts a comma, and the last needs none.
        return Contract("POST", max_entries=10, max_bytes=room, max_entry_bytes=room, matching="ID")

    def prepare(self, message):
        data = checks.json_bytes(message.body)
        size = len(data) + len(ENTRY % (0, b"")) + 1
        if size > self.contract.max_entry_bytes:
            raise checks.too_large(size, self.contract.max_entry_bytes)
        return Entry(size, data)

    @cached_property
    def pool(self):
        return urllib3.PoolManager(
            maxsize=self.settings["concurrency"], timeout=self.settings["timeout"], retries=False
        )

    def send(self, entries):
        body = ENVELOPE % b",".join(ENTRY % (position, entry.wire) for position, entry in enumerate(entries))
        try:
            response = self.pool.request(
                "POST", self.settings["url"], body=body, headers={"Content-Type": "application/json"}, redirect=False
            )
        except urllib3.exceptions.ConnectTimeoutError:  # Also a refused connection, or an unknown name.
            return Reply(failure=checks.NO_CONNECTION)
        except urllib3.exceptions.ReadTimeoutError:
            return Reply(failure=checks.TIMED_OUT)
        except urllib3.exceptions.HTTPError:
            return Reply(failure=checks.CLOSED)
        return checks.reply(self.results(response, len(entries)), status=response.status)

    def results(self, response, count):
        if response.status != 200:
            verdict = BY_STATUS.get(response.status, Verdict.UNKNOWN)
            return Result(verdict, str(response.status), f"The warehouse answered with status {response.status}.")
        document = checks.document_in(response.data)
        if not isinstance(document, dict) or "results" not in document:
            return checks.UNREADABLE
        found = []
        for item in checks.objects(document["results"]):
            code, message = checks.text(item.get("status")), checks.text(item.get("message"))
            result = Result(BY_CODE[code], code, message) if code in BY_CODE else checks.UNREADABLE
            found.append((item.get("id"), result))
        return checks.by_id(map(str, range(count)), found)
