"""Removes the payloads of one event ID or one reference, and every trace of their values."""

import re
from contextlib import suppress
from dataclasses import dataclass

from django.db import OperationalError, transaction
from django.db.models import Q, QuerySet

from ledger import payloads
from ledger.db import sets
from ledger.errors import Flaw, Problem
from ledger.intake import chunks, uploads
from ledger.maintenance import storage, traces
from ledger.models import Action, ActionItem, Activity, Destination, Event, Import, Record, Rejection, State, Upload
from ledger.roles import Actor
from ledger.text import plural, storable
from ledger.transitions import erasing, rejections

EVENT_ID, REFERENCE = "event_id", "reference"
MOST = 10_000  # Records, which go in one transaction.
COMPACTED_AT_ONCE = 2**30  # Bytes. Rewriting a larger SQLite file would keep workers waiting for too long.


@dataclass(frozen=True)
class Found:
    by: str
    key: str
    records: list[Record]
    rejections: list[Rejection]
    uploads: list[Upload]

    @property
    def unfinished(self) -> int:
        return sum(record.state not in State.FINISHED or record.is_open for record in self.records)

    @property
    def counts(self) -> str:
        rows = f" and {plural(len(self.rejections), 'rejected row')}" if self.rejections else ""
        return plural(len(self.records), "record") + rows

    def in_words(self) -> str:
        words = [f"This erases {self.counts}, and cannot be undone."]
        if self.unfinished:
            words.append(f"It discards {plural(self.unfinished, 'unfinished record')}, never to be sent.")
        if self.uploads:
            words.append(f"It drops {plural(len(self.uploads), 'stored upload')}, which may hold a copy.")
        return " ".join(words)


def find(by: str, key: str, destination: Destination | None, actor: Actor) -> Found:
    """Changes nothing. Raises Problem if there is nothing to erase, or if it cannot be done now."""
    actor.require("admin")
    name = "event ID" if by == EVENT_ID else "reference"
    if not (key := storable(key, None if by == EVENT_ID else 200)).strip():
        raise Problem(f"Give the {name} to erase.")
    scope = Q(destination=destination) if destination else Q()
    named = Q(**{by: key}) | (Q(shared_id=key) if by == EVENT_ID else Q())
    records = list(Record.objects.filter(scope, named).select_related("destination").order_by("id")[: MOST + 1])
    if len(records) > MOST:
        raise Problem(f"More than {MOST:,} records have this {name}, which is more than can be erased at once.")
    rejected = _rejections(Rejection.objects.filter(scope), by, key, records)
    if not (records or rejected):
        raise Problem(f"No record or rejected row has this {name}. It must match exactly.")
    erasing.require_settled(records)
    stored = Upload.objects.filter(scope, chunks__isnull=False).distinct()
    _require_idle(stored)
    return Found(by, key, records, rejected, list(stored))


def erase(found: Found, actor: Actor, reason: str) -> str:
    """Returns what was done, and what may still hold a copy. Call it outside a transaction.

    The payloads go last, as they say what to look for: a run that is cut short can be repeated.
    """
    actor.require("admin")
    if not reason.strip():
        raise Problem("Give a reason: it is kept in Activity.")
    if not sets.on_postgres():
        sets.execute("PRAGMA secure_delete = ON")
    ids = [record.pk for record in found.records]
    with transaction.atomic():
        for upload in found.uploads:
            uploads.abandon(upload.pk)
        # Someone may have started one since it was found. From here on nobody can.
        _require_idle(Upload.objects.filter(id__among=[upload.pk for upload in found.uploads]))
        erasing.close(ids, actor)

    items = ActionItem.objects.filter(action__in=Action.objects.values("id"), record__among=ids, payload__isnull=False)
    copies = [text for row in found.rejections for text in (row.payload, row.attributes)]
    values = traces.own_values(found.records, [*copies, *map(str, items.values_list("payload", flat=True))])
    mask = traces.Mask(values | {found.key} if found.by == REFERENCE else values - {found.key})
    traces.mask_everywhere(mask)
    for upload in found.uploads:
        while chunks.drop_some(upload):
            pass

    with transaction.atomic():
        reason = mask(reason.strip())
        if found.by == REFERENCE:  # Even one that is too short to be looked for elsewhere.
            reason = _whole(found.key).sub(erasing.ERASED, reason)
        rejected = [row.pk for row in found.rejections]
        rejections.close(rejected, Rejection.DISMISSED, actor)
        Rejection.objects.filter(id__among=rejected).update(
            pruned=True, payload="", attributes="", reason=erasing.ERASED
        )
        erasing.erase(ids, actor, reason)
        about = {"record_id": ids[0], "destination": found.records[0].destination} if len(ids) == 1 else {}
        Activity.log(actor, Event.ERASED, f"Erased {found.counts}", reason, **about)
    return f"Erased {found.counts}. {_clear_files()}"


def _require_idle(stored: QuerySet[Upload]) -> None:
    if loading := stored.filter(imported__status=Import.Status.LOADING).first():
        raise Problem(f"Nothing was erased: {loading.name} is being imported, and may hold a copy. Wait, or cancel it.")


def _rejections(rows: QuerySet[Rejection], by: str, key: str, records: list[Record]) -> list[Rejection]:
    """Those that conflict with the records, and those that never became one but bear the same ID or reference."""
    ids = {record.pk for record in records}
    named = {(record.destination_id, record.event_id) for record in records}
    likely = Q(record__among=ids) | Q(event_id__among=[key, *(name for _, name in named)])
    for form in {key, payloads.dump(key)[1:-1], key.encode("ascii", "backslashreplace").decode().split("\\")[0] or key}:
        likely |= Q(payload__contains=form)
    return [
        row
        for row in rows.filter(likely).select_related("destination").iterator(chunk_size=100)
        if row.record_id in ids or (row.destination_id, row.event_id) in named or _bears(row, by, key)
    ]


def _bears(row: Rejection, by: str, key: str) -> bool:
    if by == EVENT_ID and row.event_id:
        return row.event_id == key
    with suppress(Flaw):
        if isinstance(document := payloads.parse(row.payload), dict):
            policy = row.destination.policy
            fields = [policy.reference_field] if by == REFERENCE else [policy.id_field or "id", "event_id"]
            return any(payloads.text_at(document, field) == key for field in fields)
    return bool(_whole(key).search(row.payload))


def _whole(key: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.-]){re.escape(key)}(?![\w-]|\.\w)")


def _clear_files() -> str:
    backups = "Backups and exports made earlier still hold the values."
    if sets.on_postgres():
        return f"PostgreSQL keeps old rows on disk until it reuses their space, and in its write-ahead log. {backups}"
    with suppress(OperationalError):  # Such as a disk with no room for the second copy.
        if storage.size() <= COMPACTED_AT_ONCE and storage.compact():
            return backups
    storage.empty_log()
    return f"Unused space in the store's files may hold a copy until you run `batchops compact`. {backups}"
