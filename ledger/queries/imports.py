"""Did the file get through? Each import's counts, and a plain verdict on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count
from django.utils import timezone

from ledger.models import Consumer, Duplicate, Import, Rejection, State, Tally, Upload
from ledger.text import plural

STALLED_AFTER = timedelta(seconds=30)


class Verdict(NamedTuple):
    word: str
    tone: str
    sentence: str


@dataclass
class Account:
    """Where each of an import's rows stands now."""

    imported: Import
    counts: Counter[str]  # Its records by state, and "read", "duplicate" and "rejected" rows.
    consumer: Counter[str]
    open_rejections: int
    repeated_rejections: int  # Rows that were rejected before, and are still open there.
    uploaded: bool  # Whether workers can read its file.
    # Of the records that its duplicates repeat, leaving out those that had ended well:
    earlier: Counter[str] = field(default_factory=Counter)  # By state.
    earlier_consumer: Counter[str] = field(default_factory=Counter)
    failed_in: list[int] = field(default_factory=list)  # The imports of those that are open failures.

    @cached_property
    def states(self) -> dict[str, int]:
        return {state: self.counts[state] for state in (State.SUCCEEDED, *State.ALL) if self.counts[state]}

    @property
    def new(self) -> int:
        return sum(self.states.values())

    @property
    def under_way(self) -> int:
        return sum(self.counts[state] + self.earlier[state] for state in (State.PENDING, State.SENDING))

    @property
    def failures(self) -> int:
        return _failures(self.counts, self.consumer)

    @property
    def earlier_failures(self) -> int:
        return _failures(self.earlier, self.earlier_consumer)

    @property
    def ended_badly(self) -> int:
        """Records that have failed or were discarded, its own and those that it repeats."""
        return self.failures + self.earlier_failures + self.counts[State.DISCARDED] + self.earlier[State.DISCARDED]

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
        retrying = self.counts[State.RETRYING] + self.earlier[State.RETRYING]
        if self.failures + self.earlier_failures > retrying or self.open_rejections or self.repeated_rejections:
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
        awaited = self.consumer[Consumer.AWAITED] + self.earlier_consumer[Consumer.AWAITED]
        parts = (
            self.failures and plural(self.failures, "open failure"),
            self.earlier_failures and f"{plural(self.earlier_failures, 'open failure')} among its duplicates",
            self.open_rejections and f"{plural(self.open_rejections, 'rejected row')} to deal with",
            self.repeated_rejections and f"{plural(self.repeated_rejections, 'row')} rejected before and still open",
            self.under_way and f"{plural(self.under_way, 'record')} still to send",
            awaited and f"{plural(awaited, 'receipt')} awaited",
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
    found = {
        i.pk: Account(
            i,
            counts[i.pk],
            consumers[i.pk],
            rejections[i.pk]["open"],
            rejections[i.pk][Rejection.REPEATED],
            i.pk in uploaded,
        )
        for i in imports
    }
    links = Duplicate.objects.filter(imported__in=[pk for pk in ids if counts[pk]["duplicate"]])
    groups = links.values_list("imported", "record__imported", "record__state", "record__consumer")
    for pk, first_import, state, consumer, count in groups.annotate(count=Count("id")):
        found[pk].earlier[state] += count
        found[pk].earlier_consumer[consumer] += count
        if (state in State.OPEN or consumer in Consumer.OPEN) and first_import not in found[pk].failed_in:
            found[pk].failed_in.append(first_import)
    return list(found.values())


def _failures(states: Counter[str], consumer: Counter[str]) -> int:
    return sum(states[state] for state in State.OPEN) + sum(consumer[word] for word in Consumer.OPEN)
