"""A record is closed for good, and loses its payloads and all that was said about it."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from ledger.errors import Problem
from ledger.models import Action, ActionItem, Activity, Consumer, Event, GroupPlace, GroupWakeup, History, Record, State
from ledger.roles import Actor
from ledger.text import plural
from ledger.transitions import facts, pruning, verbs
from ledger.transitions.change import Change

ERASED = "[erased]"


def require_settled(rows: Iterable[Any]) -> None:
    """Whether these arrived is for a reply or a person to say, and erasing them would close the question unasked."""
    situations = [facts.situation(row) for row in rows]
    if count := situations.count(State.SENDING):
        raise Problem(f"Nothing was erased: {plural(count, 'record')} being sent right now. Try again in a moment.")
    if count := sum(found in facts.IN_DOUBT for found in situations):
        raise Problem(
            f"Nothing was erased: {plural(count, 'record')} may or may not have been written. "
            "Settle or discard that on the Unknown page first."
        )


@transaction.atomic
def close(ids: Sequence[int], actor: Actor) -> None:
    """Discards those that are unfinished, so that none is sent from here on."""
    require_settled(Change().lock(ids))
    verbs.act(verbs.DISCARD, dict.fromkeys(ids), actor, ERASED)


@transaction.atomic
def erase(ids: Sequence[int], actor: Actor, reason: str) -> None:
    close(ids, actor)
    change = Change(actor=actor, reason=reason)
    rows = change.lock(ids)
    groups = {row.group_key for row in rows if row.group_key}
    pruning.prune([row for row in rows if not row.pruned])

    history = History.objects.filter(record__among=ids).exclude(verb=Event.ERASED)
    blank(history, "detail", "reason")
    blank(Activity.objects.filter(record__among=ids).exclude(verb=Event.ERASED), "reason")
    # Naming every action lets the primary key find the items.
    items = ActionItem.objects.filter(action__in=Action.objects.values("id"), record__among=ids)
    items.update(payload=None, note="")
    blank(items.filter(action__verb=verbs.CORRECT.name), "skip")
    blank(Action.objects.filter(id__in=items.values("action"), total=1), "reason")

    for row in rows:
        row.reference, row.group_key, row.cause_id = None, "", None
        row.error_code = row.error_message = row.error_field = ""
        if row.consumer == Consumer.AWAITED:  # Its token is gone, so no receipt could be taken.
            row.consumer, row.receipt_due_at = Consumer.DISMISSED, None
        change.log(row, Event.ERASED)
    change.save()
    line = Record.objects.filter(destination=OuterRef("destination"), group_key=OuterRef("group_key"))
    GroupWakeup.objects.filter(~Exists(line.filter(place=GroupPlace.WAITING)), group_key__among=groups).delete()


def blank(rows: QuerySet[Any], *columns: str) -> None:
    for column in columns:
        rows.exclude(**{column: ""}).update(**{column: ERASED})
