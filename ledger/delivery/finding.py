"""Settles unknowns by looking for them at the destination, where its kind can. Not finding one proves nothing."""

import logging
from contextlib import suppress

from django.utils import timezone

from ledger.errors import Flaw
from ledger.models import Destination, Record, State, Tally
from ledger.providers.base import Message, TargetError
from ledger.transitions.evidence import confirm_found
from ledger.transitions.rows import current_revisions, read_records

log = logging.getLogger(__name__)

STEP = 100
# How far this process has got with each destination, so that unknowns that are never found do not hide the rest.
_reached: dict[int, int] = {}


def find_unknowns() -> None:
    doubtful = Tally.by("destination", Tally.STATE, label=State.UNKNOWN)
    for destination in Destination.objects.filter(id__among=list(doubtful), held_at=None):
        if destination.provider.contract.can_find:
            try:
                _look(destination)
            except TargetError as error:
                log.warning("Could not look for unknown records at %s: %s", destination, error)


def _look(destination: Destination) -> None:
    unknown = Record.objects.filter(destination=destination, is_open=True, state=State.UNKNOWN)
    ids = list(
        unknown.filter(id__gt=_reached.get(destination.pk, 0)).order_by("id").values_list("id", flat=True)[:STEP]
    )
    _reached[destination.pk] = ids[-1] if len(ids) == STEP else 0
    rows = read_records(ids)
    revisions, entries = current_revisions(rows), {}
    for row in rows:
        with suppress(Flaw, KeyError):  # It may have changed since it was listed.
            revision = revisions[row.id]
            message = Message(
                row.event_id, revision.payload, revision.typed_attributes(), row.group_key, revision.token
            )
            entries[row.id, revision.number] = destination.provider.prepare(message)
    if entries:
        found = destination.provider.find(list(entries.values()))
        confirm_found(dict(key for key, there in zip(entries, found, strict=True) if there), timezone.now())
