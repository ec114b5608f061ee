"""A rejected row stays open until a person dismisses it, or uses it as its record's correction."""

from collections import Counter
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from ledger.errors import Problem
from ledger.models import Activity, Event, Rejection, Tally
from ledger.models.tally import Deltas
from ledger.roles import Actor
from ledger.transitions import verbs

CLOSED = "Someone has already dealt with this row."


def open_deltas(imported_id: int, destination_id: int, count: int) -> Deltas:
    return {
        (Tally.REJECTION, 0, destination_id, "open"): count,
        (Tally.IMPORT_REJECTION, imported_id, destination_id, "open"): count,
    }


@transaction.atomic
def dismiss(rejection: Rejection, actor: Actor, reason: str) -> None:
    verbs.DISCARD.check(actor, reason)
    if not close([rejection.pk], Rejection.DISMISSED, actor):
        raise Problem(CLOSED)
    summary = f"Dismissed the rejected line {rejection.line:,} of import {rejection.imported_id}"
    Activity.log(actor, Event.DISMISSED, summary, reason.strip(), **_about(rejection))


@transaction.atomic
def use(rejection: Rejection, version: int, actor: Actor, reason: str = "") -> None:
    """Makes a conflict's payload the next revision of its record, if that is still at `version`."""
    if not (record_id := rejection.record_id):
        raise Problem("Only a row that conflicts with a record can be that record's correction.")
    if not close([rejection.pk], Rejection.USED, actor):
        raise Problem(CLOSED)
    where = f"line {rejection.line:,} of import {rejection.imported_id}"
    reason = reason.strip() or f"Taken from {where}."
    payloads, attributes = {record_id: rejection.payload}, {record_id: rejection.attributes}
    if not brings_attributes(rejection):
        attributes.clear()
    if skipped := verbs.act(
        verbs.CORRECT, {record_id: version}, actor, reason, payloads=payloads, attributes=attributes
    ):
        raise Problem(f"The record was not corrected. {skipped[record_id]}")
    Activity.log(actor, verbs.CORRECT.name, f"Corrected a record with {where}", reason, **_about(rejection))


def brings_attributes(rejection: Rejection) -> bool:
    """Only a relayed message can have any, so a row that came another way leaves its record's as they are."""
    return bool(rejection.imported.origin == "source")


def close(ids: Sequence[int], resolution: str, actor: Actor) -> int:
    """Inside a transaction. Returns how many were still open."""
    locked = Rejection.objects.filter(id__among=ids, resolution="").order_by("id").select_for_update()
    rows = list(locked.values_list("id", "imported_id", "destination_id"))
    chosen = Rejection.objects.filter(id__among=[row[0] for row in rows])
    chosen.update(resolution=resolution, resolved_by=actor.name, resolved_at=timezone.now())
    deltas = Counter[tuple[str, int, int, str]]()
    for (imported_id, destination_id), count in Counter(row[1:] for row in rows).items():
        deltas.update(open_deltas(imported_id, destination_id, -count))
    Tally.add(deltas)
    return len(rows)


def _about(rejection: Rejection) -> dict[str, int | None]:
    return {"destination_id": rejection.destination_id, "record_id": rejection.record_id}
