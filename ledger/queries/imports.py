"""Did the file get through? Each import's counts, and a plain verdict on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from django.utils import timezone

from ledger.models import Consumer, Import, State, Tally, Upload
from ledger.text import plural

STALLED_AFTER = timedelta(seconds=30)


class Verdict(NamedTuple):
    word: str
    tone: str
    sentence: str


@dataclass
class Account:
    imported: Import
    counts: Counter[str]  # Its records by state, and "read", "duplicate" and "rejected" rows.
    consumer: Counter[str]
    open_rejections: int
    uploaded: bool  # Whether workers can read its file.

    @cached_property
    def states(self) -> dict[str, int]:
        return {state: self.counts[state] for state in (State.SUCCEEDED, *State.ALL) if self.counts[state]}

    @property
    def new(self) -> int:
        return sum(self.states.values())

    @property
    def under_way(self) -> int:
        return self.counts[State.PENDING] + self.counts[State.SENDING]

    @property
    def failures(self) -> int:
        return sum(self.counts[state] for state in State.OPEN) + sum(self.consumer[word] for word in Consumer.OPEN)

    @property
    def loading(self) -> bool:
        return self.imported.status == Import.Status.LOADING

    @property
    def can_cancel(self) -> bool:
        return not self.imported.day and (self.loading or any(state not in State.FINISHED for state in self.states))

    @cached_property
    def verdict(self) -> Verdict:
        imported, read = self.imported, self.counts["read"]
        if self.loading:
            return self._while_loading()
        if imported.status == Import.Status.REFUSED:
            taken = f"Only its first {plural(read, 'row')} came in." if read else "Nothing was taken in."
            return Verdict("Refused", "bad", f"{imported.note} {taken}")
        if imported.status == Import.Status.CANCELLED:
            left = (imported.rows or 0) - read
            unread = f" {plural(left, 'row')} never came in." if left > 0 else ""
            sent = f"The destination had accepted {plural(self.counts[State.SUCCEEDED], 'record')}."
            return Verdict(
                "Cancelled",
                "neutral",
                f"{imported.note.rstrip('.')}. {sent}{unread} {self._unfinished()}".strip(". ") + ".",
            )
        if self.failures > self.counts[State.RETRYING] or self.open_rejections:
            return Verdict("Needs a person", "bad", f"Not fully accounted for. {self._unfinished()}")
        if unfinished := self._unfinished():
            return Verdict("Under way", "info", f"Not fully accounted for yet. {unfinished}")
        fates = {
            "succeeded": self.counts[State.SUCCEEDED],
            "already in the ledger": self.counts["duplicate"],
            "discarded": self.counts[State.DISCARDED],
            "rejected and dealt with": self.counts["rejected"],
        }
        listed = ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
        return Verdict("Fully accounted for", "good", f"{plural(read, 'row')}{listed and ': '}{listed}.")

    def _while_loading(self) -> Verdict:
        imported = self.imported
        so_far = f"{self.counts['read']:,} of {plural(imported.rows or 0, 'row')}"
        stalled = timezone.now() - (imported.advanced_at or imported.created_at) > STALLED_AFTER
        if stalled and not self.uploaded:
            again = "Submit or upload the same file again, with the same options, and it goes on from there."
            return Verdict("Cut short", "bad", f"Not fully accounted for. It stopped after {so_far}. {again}")
        waits = " It goes on whenever a worker is running." * stalled
        if imported.rows is None:
            return Verdict("Checking", "info", f"The whole file is checked before any row is taken in.{waits}")
        return Verdict("Taking in", "info", f"{so_far} so far.{waits}")

    def _unfinished(self) -> str:
        parts = (
            self.failures and plural(self.failures, "open failure"),
            self.open_rejections and f"{plural(self.open_rejections, 'rejected row')} to deal with",
            self.under_way and f"{plural(self.under_way, 'record')} still to send",
            self.consumer[Consumer.AWAITED] and f"{plural(self.consumer[Consumer.AWAITED], 'receipt')} awaited",
        )
        listed = ", ".join(part for part in parts if part)
        return listed and f"It has {listed}."


def accounts(imports: Sequence[Import]) -> list[Account]:
    ids = [imported.pk for imported in imports]
    counts, consumers, rejections = (
        Tally.by("subject", kind, subject__in=ids)
        for kind in (Tally.IMPORT, Tally.IMPORT_CONSUMER, Tally.IMPORT_REJECTION)
    )
    loading = [imported.pk for imported in imports if imported.status == Import.Status.LOADING]
    uploaded = set(Upload.objects.filter(imported__in=loading).values_list("imported", flat=True))
    return [Account(i, counts[i.pk], consumers[i.pk], rejections[i.pk]["open"], i.pk in uploaded) for i in imports]
