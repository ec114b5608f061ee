"""Tells which dead letters are revisions that we sent ourselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from ledger.db import sets
from ledger.models import Consumer, Record, Source
from ledger.providers.base import RECEIPT_ATTRIBUTE
from ledger.sources.sqs_reader import QueueMessage
from ledger.transitions.evidence import RECEIPT_TOKEN, Receipt, receipt_token
from ledger.transitions.rows import RevisionRow

CODE = "DeadLetter"
TOO_LATE = "It is a dead letter of a record whose payload is no longer kept."
ERROR_ATTRIBUTES = ("ErrorMessage", "ERROR_MESSAGE")  # As Lambda and EventBridge name them.
CLOCK_SKEW = timedelta(minutes=1)
# An index of message IDs would slow every delivery, so they are looked for in this many of the latest batches.
RECENT_BATCHES = 10_000


class Sent(Struct, array_like=True):
    """An attempt that may have been written."""

    record_id: int
    destination_id: int
    event_id: str
    revision: int
    token: str
    payload: str
    message_id: str
    started_at: datetime
    origin: str
    origin_name: str

    @property
    def receipt_token(self) -> str:
        return receipt_token(RevisionRow(self.record_id, self.revision, self.token, "", ""))


class _Found(Struct, array_like=True):
    record_id: int


def why(letter: QueueMessage) -> str:
    attributes = letter.attributes
    for name in ERROR_ATTRIBUTES:
        if error := attributes.get(name, {}).get("StringValue"):
            return error
    queue = letter.system.dead_letter_queue_source_arn.rpartition(":")[2]
    return f"It was moved to the dead-letter queue{f' from {queue}' if queue else ''}."


def receipt(sent: Sent, letter: QueueMessage) -> Receipt:
    return Receipt(sent.receipt_token, Consumer.FAILED, why(letter), code=CODE)


def pruned(source: Source, event_ids: Sequence[str]) -> set[str]:
    records = Record.objects.filter(destination=source.destination, event_id__among=event_ids, pruned=True)
    return set(records.values_list("event_id", flat=True))


def recognise(source: Source, letters: Sequence[tuple[QueueMessage, str]]) -> list[Sent | None]:
    """For each letter, given with its event ID: the revision that it is, if we sent it."""
    tokens = [letter.attributes.get(RECEIPT_ATTRIBUTE, {}).get("StringValue", "") for letter, _ in letters]
    named = Record.objects.filter(destination=source.destination, event_id__among=[key for _, key in letters])
    ids = {int(match[1], 16) for token in tokens if (match := RECEIPT_TOKEN.fullmatch(token))}
    attempts = _attempts(ids.union(named.values_list("id", flat=True)))
    by_token = {sent.receipt_token: sent for sent in attempts}
    by_event = defaultdict[str, list[Sent]](list)
    for sent in attempts:
        if sent.destination_id == source.destination_id:
            by_event[sent.event_id].append(sent)

    found = []
    for (letter, event_id), token in zip(letters, tokens, strict=True):
        # Another destination's token may only have been passed on, so this one's own records come first.
        marked = by_token.get(token)
        own = marked if marked and marked.destination_id == source.destination_id else None
        found.append(own or _by_body(source, letter, by_event[event_id]))
    strangers = [letter.message_id for (letter, _), sent in zip(letters, found, strict=True) if not sent]
    by_id = {sent.message_id: sent for sent in _attempts(_recently_sent(source, strangers))}
    return [
        sent or by_id.get(letter.message_id) or by_token.get(token)
        for (letter, _), token, sent in zip(letters, tokens, found, strict=True)
    ]


def _by_body(source: Source, letter: QueueMessage, attempts: Sequence[Sent]) -> Sent | None:
    """A replay has the same body as the revision before it, so the message ID or else the time tells them apart."""
    alike = [sent for sent in attempts if sent.payload == letter.body]
    if exact := [sent for sent in alike if sent.message_id == letter.message_id]:
        return exact[0]
    if earlier := [sent for sent in alike if sent.started_at <= letter.sent_at]:
        return earlier[-1]
    # A record that came out of this very queue may have a twin there, which says nothing of what we sent.
    if alike and (alike[0].origin, alike[0].origin_name) != ("source", source.name):
        return alike[0] if alike[0].started_at <= letter.sent_at + CLOCK_SKEW else None
    return None


def _attempts(record_ids: Iterable[int]) -> list[Sent]:
    """Oldest first."""
    if not (listed := list(record_ids)):
        return []
    chosen, ids = sets.among("a.record_id", listed)
    query = f"""FROM (
        SELECT a.record_id, r.destination_id, r.event_id, a.revision, v.token, v.payload, a.message_id, b.started_at,
            i.origin, i.name AS origin_name
        FROM ledger_attempt a
        JOIN ledger_record r ON r.id = a.record_id
        JOIN ledger_revision v ON v.record_id = a.record_id AND v.number = a.revision
        JOIN ledger_batch b ON b.id = a.batch_id
        JOIN ledger_import i ON i.id = r.imported_id
        WHERE {chosen} AND a.outcome IN ('', 'succeeded', 'unknown') AND a.resolution <> 'late_failure'
    ) AS sent"""
    return sorted(sets.select(Sent, query, [ids]), key=lambda sent: (sent.revision, sent.started_at))


def _recently_sent(source: Source, message_ids: Sequence[str]) -> list[int]:
    if not message_ids:
        return []
    chosen, ids = sets.among("message_id", message_ids)
    query = f"""FROM ledger_attempt WHERE {chosen} AND batch_id IN (
        SELECT id FROM ledger_batch WHERE destination_id = %s ORDER BY id DESC LIMIT {RECENT_BATCHES})"""
    return [found.record_id for found in sets.select(_Found, query, [ids, source.destination_id])]
