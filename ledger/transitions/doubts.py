"""Resolutions of unknown attempts, and the count of unresolved ones that each batch keeps."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from ledger.db import sets
from ledger.models import Attempt, Batch, Outcome, Resolution
from ledger.roles import Actor


def unresolved(record_ids: Sequence[int]) -> QuerySet[Attempt]:
    return Attempt.objects.filter(record__among=record_ids, outcome=Outcome.UNKNOWN, resolution="")


def lock_batches(record_ids: Sequence[int]) -> None:
    """Locks the batches in which these records had an unknown outcome, in ID order so as not to deadlock."""
    if record_ids and sets.on_postgres():
        _lock(
            set(
                Attempt.objects.filter(record__among=record_ids, outcome=Outcome.UNKNOWN).values_list(
                    "batch_id", flat=True
                )
            )
        )


def _lock(batches: set[int]) -> None:
    list(Batch.objects.select_for_update().filter(id__among=batches).order_by("id").values_list("id"))


def resolve(record_ids: Sequence[int], resolution: str, actor: Actor, now: datetime) -> None:
    amend(unresolved(record_ids), resolution=resolution, resolved_at=now, resolved_by=actor.name)


def reopen(record_id: int, revision: int) -> None:
    """Makes the attempts that a discard resolved unresolved again, for a record that is being restored."""
    closed = Attempt.objects.filter(record_id=record_id, revision=revision, resolution=Resolution.DISCARDED)
    amend(closed, resolution="", resolved_at=None, resolved_by="")


def amend(attempts: QuerySet[Attempt], **values: Any) -> None:
    """Updates the attempts, and recounts the unresolved ones in their batches."""
    batches = set(attempts.values_list("batch_id", flat=True))
    if not batches:
        return
    _lock(batches)  # Locked first, so that the count below sees what other transactions have resolved.
    attempts.update(**values)
    chosen, ids = sets.among("id", batches)
    sets.execute(
        f"""UPDATE ledger_batch SET unresolved = (
            SELECT COUNT(*) FROM ledger_attempt
            WHERE batch_id = ledger_batch.id AND outcome = 'unknown' AND resolution = ''
        ) WHERE {chosen}""",
        [ids],
    )
