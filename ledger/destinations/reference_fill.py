"""Gives a destination's older records their references, in short steps, after its `reference_field` has changed."""

import time
from collections.abc import Callable
from operator import itemgetter

from ledger.db import sets
from ledger.db.steps import STEP_ROWS, first_step
from ledger.db.write_lock import yielding_lock
from ledger.models import Destination, Import, Record, ReferenceFill
from ledger.transitions import references
from ledger.transitions.change import Change


def begin(destination: Destination) -> None:
    """Call it in the transaction that changes the field, so that no crash can leave the records out."""
    ReferenceFill.objects.update_or_create(destination=destination, defaults={"through": 0})


def fill_some(seconds: float = 1) -> None:
    until = time.monotonic() + seconds
    fill_all(lambda: time.monotonic() < until)


def fill_all(keep_going: Callable[[], bool]) -> None:
    for pk in list(ReferenceFill.objects.values_list("pk", flat=True)):
        while keep_going() and _step(pk):
            pass


def _step(pk: int) -> bool:
    """Commits some references together with the place reached. Returns whether more may follow."""
    with yielding_lock(), sets.guarded():
        if not (fill := ReferenceFill.objects.select_for_update(skip_locked=True).filter(pk=pk).first()):
            return False
        field = fill.destination.policy.reference_field
        # No index lists a destination's records, so a step looks at the next ones of any destination.
        ahead = Record.objects.filter(id__gt=fill.through).order_by("id")
        rows = ahead.values_list("id", "size", "destination", "reference_from")[:STEP_ROWS] if field else ()
        if not (step := first_step(list(rows), itemgetter(1))):
            # A file that began to load before the change goes on reading the old field.
            if not Import.objects.filter(destination=pk, day=None, status=Import.Status.LOADING).exists():
                fill.delete()
            return False
        if unread := [record for record, _, destination, source in step if destination == pk and source != field]:
            references.read(row.id for row in Change().lock(unread))
        fill.through = step[-1][0]
        fill.save()
        return True
