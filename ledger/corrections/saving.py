"""Saves one person's correction of one record, unless somebody else got there first."""

from typing import NamedTuple

from django.db import transaction

from ledger.errors import Problem
from ledger.models import Activity, History, Record, State
from ledger.roles import Actor
from ledger.transitions.verbs import CORRECT, act


class Seen(NamedTuple):
    """The record as it was when an editor was opened on it. A note or an assignment changes neither field."""

    revision: int
    finished: bool

    @classmethod
    def of(cls, record: Record) -> "Seen":
        return cls(record.revision, record.state in State.FINISHED)


class Conflict(Problem):
    pass


@transaction.atomic
def save(pk: int, seen: Seen, payload: str, actor: Actor, reason: str = "") -> bool:
    """Saves the correction, or returns False if this very one was saved before, as by a double click."""
    record = Record.objects.select_for_update(no_key=True).get(pk=pk)
    if record.revisions.filter(number=seen.revision + 1, payload=payload).exists():
        return False
    if Seen.of(record) != seen:
        raise Conflict("The record was changed while you were editing it.")
    if why := act(CORRECT, {pk: None}, actor, reason, payloads={pk: payload}).get(pk):
        raise Problem(why)
    Activity.log(actor, CORRECT.name, "1 record corrected", reason, record=record, destination_id=record.destination_id)
    return True


def overtaken_by(record: Record, seen: Seen) -> History | None:
    """The change that an editor opened on `seen` has missed."""
    if record.revision > seen.revision:
        return record.history.filter(revision=record.revision).order_by("id").first()
    return record.history.exclude(state="").order_by("id").last()
