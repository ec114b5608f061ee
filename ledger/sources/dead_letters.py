"""Tells which dead letters are revisions that we sent ourselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Q
from msgspec import Struct

from ledger import payloads
from ledger.db import sets
from ledger.models import Batch, Consumer, Import, Record, Source
from ledger.sources.letters import CODE, Letter
from ledger.transitions.evidence import RECEIPT_TOKEN, Receipt, receipt_token
from ledger.transitions.rows import RevisionRow

CLOCK_SKEW = timedelta(minutes=1)
# An index of message IDs would slow every delivery, so they are looked for in this many of the latest batches.
RECENT_BATCHES = 10_000


class Sent(Struct, array_like=True, dict=True):
    """An attempt that may have been written."""

    record_id: int
    destination_id: int
    given_id: str
    separate: bool
    revision: int
    token: str
    payload: str
    message_id: str
    started_at: datetime
    origin: str
    origin_name: str

    @cached_property
    def document(self) -> object:
        return payloads.parse_or_none(self.payload)

    @property
    def receipt_token(self) -> str:
        return receipt_token(RevisionRow(self.record_id, self.revision, self.token, "", "", None))


class _Found(Struct, array_like=True):
    record_id: int


def receipt(sent: Sent, letter: Letter) -> Receipt:
    return Receipt(sent.receipt_token, Consumer.FAILED, letter.why, code=CODE)


def recognise(source: Source, letters: Sequence[tuple[Letter, str]]) -> dict[str, Sent | None]:
    """By its message ID, the revision that each letter is, if we sent it. Each is given with the ID in its payload.

    A letter is left out if only a reply that is not saved yet can tell, and so are the later ones of its FIFO group.
    """
    keys = [key for _, key in letters]
    ids = {int(match[1], 16) for letter, _ in letters if (match := RECEIPT_TOKEN.fullmatch(letter.token))}
    for named in (Q(event_id__among=keys), Q(shared_id__among=keys)):
        ids.update(Record.objects.filter(named, destination=source.destination).values_list("id", flat=True))
    attempts = _attempts(ids)
    by_token = {sent.receipt_token: sent for sent in attempts}
    by_event = defaultdict[str, list[Sent]](list)
    for sent in attempts:
        if sent.destination_id == source.destination_id:
            by_event[sent.given_id].append(sent)

    found = []
    for letter, key in letters:
        # Another destination's token may only have been passed on, so this one's own records come first.
        marked = by_token.get(letter.token)
        own = marked if marked and marked.destination_id == source.destination_id else None
        found.append(own or _by_body(source, letter, by_event[key]))
    strangers = [letter.sent_id for (letter, _), sent in zip(letters, found, strict=True) if not sent]
    unsettled = _being_sent(source) if strangers else []  # First, so that a batch settled meanwhile is in one or both.
    by_id = {sent.message_id: sent for sent in _attempts(_recently_sent(source, strangers))}
    known, waiting_groups = {}, set[str | None]()
    for (letter, _), own in zip(letters, found, strict=True):
        ours, group = own or by_id.get(letter.sent_id), letter.message.system.message_group_id
        if (group and group in waiting_groups) or (not ours and _alike(letter, unsettled)):
            waiting_groups.add(group)
        else:
            known[letter.message.message_id] = ours or by_token.get(letter.token)
    return known


def _by_body(source: Source, letter: Letter, attempts: Sequence[Sent]) -> Sent | None:
    """The attempt that had the letter's payload. A replay repeats one, so the message ID or else the time chooses."""
    if exact := [sent for sent in attempts if sent.message_id == letter.sent_id]:
        return exact[0]
    alike = _alike(letter, attempts)
    if len({sent.record_id for sent in alike}) != 1:  # It would be evidence for one record, and nothing says which.
        return None
    if earlier := [sent for sent in alike if sent.started_at <= letter.message.sent_at]:
        return earlier[-1]
    # A record that came out of this very queue may have a twin there, which says nothing of what we sent.
    if not alike[0].separate and (alike[0].origin, alike[0].origin_name) != (Import.SOURCE, source.name):
        return alike[0] if alike[0].started_at <= letter.message.sent_at + CLOCK_SKEW else None
    return None


def _alike(letter: Letter, attempts: Sequence[Sent]) -> list[Sent]:
    """The attempts that had the letter's payload."""
    document = payloads.parse_or_none(letter.payload) if letter.respaced else None
    return [
        sent
        for sent in attempts
        if sent.payload == letter.payload or (document is not None and document == sent.document)
    ]


def _being_sent(source: Source) -> list[Sent]:
    """The attempts of the records in the destination's unsettled batches."""
    # Filtered here, to keep the planner to the index of leased batches.
    leased = Batch.objects.filter(lease_until__isnull=False).values_list("destination", "record_ids")
    return _attempts(pk for to, ids in leased if to == source.destination_id for pk in ids or [])


def _attempts(record_ids: Iterable[int]) -> list[Sent]:
    """The records' attempts that may have been written, oldest first."""
    if not (listed := list(record_ids)):
        return []
    chosen, ids = sets.among("record_id", listed)
    sending, _ = sets.among("id", listed)
    query = f"""FROM (
        SELECT a.record_id, r.destination_id, COALESCE(r.shared_id, r.event_id) AS given_id,
            r.shared_id IS NOT NULL AS separate, a.revision, v.token, v.payload, a.message_id, b.started_at,
            i.origin, i.name AS origin_name
        FROM (
            SELECT record_id, revision, batch_id, message_id FROM ledger_attempt
            WHERE {chosen} AND outcome IN ('succeeded', 'unknown') AND resolution <> 'late_failure'
            UNION ALL SELECT id, revision, batch_id, '' FROM ledger_record WHERE {sending} AND state = 'sending'
        ) AS a
        JOIN ledger_record r ON r.id = a.record_id
        JOIN ledger_revision v ON v.record_id = a.record_id AND v.number = a.revision
        JOIN ledger_batch b ON b.id = a.batch_id
        JOIN ledger_import i ON i.id = r.imported_id
    ) AS sent"""
    return sorted(sets.select(Sent, query, [ids, ids]), key=lambda sent: (sent.revision, sent.started_at))


def _recently_sent(source: Source, message_ids: Sequence[str]) -> list[int]:
    if not message_ids:
        return []
    chosen, ids = sets.among("message_id", message_ids)
    query = f"""FROM ledger_attempt WHERE {chosen} AND batch_id IN (
        SELECT id FROM ledger_batch WHERE destination_id = %s ORDER BY id DESC LIMIT {RECENT_BATCHES})"""
    return [found.record_id for found in sets.select(_Found, query, [ids, source.destination_id])]
