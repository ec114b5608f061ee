"""Support's queue, the record to do next, and what became of a person's fixes."""

from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Q, QuerySet

from ledger.errors import Problem
from ledger.models import Consumer, History, Record, State
from ledger.queries.filters import Filters
from ledger.roles import Actor
from ledger.transitions.verbs import CORRECT, TAKE, VERBS, Verb, act


class View(NamedTuple):
    label: str
    filters: dict[str, str]


VIEWS = {
    "mine": View("Mine", {"owner": "me"}),
    "unassigned": View("Unassigned", {"state": State.CORRECTING, "owner": "none"}),
    "overdue": View("Overdue", {"state": State.CORRECTING, "overdue": "1"}),
    "all": View("All with support", {"state": State.CORRECTING}),
    "invalid": View("Other invalid", {"state": State.INVALID}),
}
_LOOKED_AT = 20


def buttons() -> list[Verb]:
    """The verbs that the queue and the editor offer: those that support may use on a record that is with them."""
    return [verb for verb in VERBS.values() if State.CORRECTING in verb.support and verb.button != "none"]


def filters(view: str, actor: Actor, **more: str) -> Filters:
    if view not in VIEWS:
        raise Problem(f"The queue has no such view. Choose from: {', '.join(VIEWS)}.")
    return Filters.parse(VIEWS[view].filters | more, actor)


def following(record: Record, actor: Actor, view: str = "", **more: str) -> Record | None:
    """The next record to correct that is the actor's or nobody's, wrapping round at the end.

    It comes from `view`. With no view, or "mine" or "unassigned", the other of those two is tried as well.
    """
    later = Q()
    if time := record.first_failed_at:
        later = Q(first_failed_at__gte=time) & (Q(first_failed_at__gt=time) | Q(id__gt=record.pk))
    for name in dict.fromkeys(
        [view] if view not in ("", "mine", "unassigned") else [view or "mine", "mine", "unassigned"]
    ):
        free = (
            filters(name, actor, **more).records().filter(Q(owner=None) | Q(owner=actor.user_id)).exclude(pk=record.pk)
        )
        for part in (free.filter(later), free):
            if found := next((each for each in part[:_LOOKED_AT] if not CORRECT.refusal(each, actor)), None):
                return found
    return None


def take_following(record: Record, actor: Actor, view: str = "", **more: str) -> Record | None:
    """Finds the next record and takes it, so that two people in one queue are not given the same one."""
    for _ in range(_LOOKED_AT):
        found = following(record, actor, view, **more)
        if not found or found.owner_id or TAKE.refusal(found, actor) or not act(TAKE, {found.pk: found.version}, actor):
            return found
    return None


def overtaking(record: Record) -> Record | None:
    """The latest record with the same reference that came in after this one, and has gone out or may have."""
    if not record.reference:
        return None
    same = Record.objects.filter(reference=record.reference, destination=record.destination_id, id__gt=record.pk)
    gone = Q(state__in=(State.SUCCEEDED, State.SENDING)) | Q(doubt_since__isnull=False)
    return same.filter(gone).order_by("id").last()


def fixes_by(actor: Actor) -> QuerySet[History]:
    return History.objects.filter(user=actor.user_id, verb=CORRECT.name).select_related("record__destination")


@dataclass(frozen=True)
class Fate:
    label: str
    tone: str
    failed: bool = False


def fate(fix: History) -> Fate:
    record = fix.record
    if record.revision > fix.revision:
        return Fate("Changed again since", "neutral")
    if record.state == State.SUCCEEDED:
        return _BY_CONSUMER.get(record.consumer, Fate("Accepted", "good"))
    if record.state in State.UNDER_WAY:
        return Fate("On its way", "info")
    if record.state == State.UNKNOWN:
        return Fate("May have arrived", "doubt")
    return Fate("Discarded", "neutral") if record.state == State.DISCARDED else Fate("Failed again", "bad", True)


_BY_CONSUMER = {
    Consumer.AWAITED: Fate("Accepted, receipt awaited", "good"),
    Consumer.COMPLETED: Fate("Completed", "good"),
    Consumer.FAILED: Fate("Failed in the consumer", "bad", True),
    Consumer.SILENT: Fate("Accepted, but no receipt", "warn"),
    Consumer.DISMISSED: Fate("Discarded", "neutral"),
}
