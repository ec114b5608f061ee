"""The canary of a careful action: a trial of a few records first, then a watch on all that it sends."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q
from msgspec import Struct

from ledger.db import sets
from ledger.delivery.rate_limit import RateLimit
from ledger.models import Action, ActionItem, Consumer, Destination, GroupPlace, Record, State
from ledger.text import plural
from ledger.transitions.verbs import CORRECT, VERBS

TRIAL = 20
LARGE = 100  # An action on more records than this is careful by default.
DEFAULT_RATE = 200  # Records a second.
# After the trial each failure is a strike, and twenty successes take one back. At STRIKES the action halts.
STRIKES, FORGIVEN = 5, 1 / 20
# Limits on records whose fate is not yet known: in seconds' worth, the same with receipts, and in number.
AHEAD, AHEAD_OF_CONSUMER, MOST_WATCHED = 2, 10, 4000


class Watched(Struct, array_like=True, gc=False):
    id: int
    destination_id: int
    state: str
    consumer: str
    due_at: datetime | None
    place: str
    group_key: str
    charged: int

    @property
    def retried(self) -> bool:
        """Whether it has failed again but has attempts left, even while its next attempt is in flight."""
        return self.state in State.OPEN or (self.state == State.SENDING and self.charged > 0)


def may_be_careful(action: Action) -> bool:
    return VERBS[action.verb].sends and action.left > TRIAL


def careful_by_default(action: Action) -> bool:
    return may_be_careful(action) and (action.left > LARGE or action.verb == CORRECT.name)


def judge(action: Action) -> list[Watched]:
    """Stores the fate of each watched record that now has one, and returns those still watched."""
    if not action.careful:
        return []
    chosen = "SELECT record_id FROM ledger_actionitem WHERE action_id = %s AND fate = 'watched'"
    rows = sets.select(Watched, f"FROM ledger_record WHERE id IN ({chosen})", [action.pk])
    stuck, fates = _stuck_groups(rows), defaultdict[str, list[Watched]](list)
    for row in rows:
        held_back = row.place == GroupPlace.WAITING and (row.destination_id, row.group_key) in stuck
        fates["" if held_back else _fate(row)].append(row)
    watched = fates.pop(ActionItem.WATCHED, [])
    for fate, judged in fates.items():
        set_fate(action, [row.id for row in judged], fate)
    succeeded, failed = len(fates[ActionItem.SUCCEEDED]), len(fates[ActionItem.FAILED])
    action.succeeded += succeeded
    action.failed += failed
    action.unchecked += sum(not row.consumer for row in fates[ActionItem.SUCCEEDED])
    action.strikes = max(0, action.strikes + failed - (0 if action.trial else succeeded * FORGIVEN))
    if not action.strikes:
        action.trial = max(0, action.trial - succeeded)
    return watched


def reason_to_halt(action: Action) -> str:
    if action.trial and action.strikes:
        return f"Records failed again in the trial of {TRIAL}, so the rest were not sent."
    return "Failures came back, so the rest were not sent." if action.strikes >= STRIKES else ""


def room(action: Action, watched: Sequence[Watched], now: datetime) -> int:
    """How many more records may go now."""
    if action.trial:
        return max(0, action.trial - len(watched))
    rate = action.rate or DEFAULT_RATE
    if action.waits_for == Action.DESTINATION or _could_halt(action, watched):
        return 0
    ahead = rate * (AHEAD_OF_CONSUMER if any(row.consumer for row in watched) else AHEAD)
    allowed = _rate_limit(action).allowance(now)
    return max(0, min(allowed, min(max(ahead, TRIAL), MOST_WATCHED) - len(watched)))


def watch(action: Action, ids: Sequence[int], now: datetime) -> None:
    """Starts watching those of the records just acted on that are to be sent. A restored one may not be."""
    if not ids:
        return
    sent = action.items.filter(record__among=ids, skip="", record__state__in=State.UNDER_WAY)
    set_fate(action, list(sent.values_list("record_id", flat=True)), ActionItem.WATCHED)
    action.rate_used_until = now if action.trial else _rate_limit(action).spend(len(ids), now)


def set_fate(action: Action, ids: Sequence[int], fate: str) -> None:
    if ids:
        action.items.filter(record__among=ids).update(fate=fate)


def _fate(row: Watched) -> str:
    if row.state == State.SUCCEEDED:
        if row.consumer == Consumer.AWAITED:
            return ActionItem.WATCHED
        return ActionItem.SUCCEEDED if row.consumer in ("", Consumer.COMPLETED) else ActionItem.FAILED
    if row.state in State.UNDER_WAY or row.due_at:  # Throttled, or being resent safely.
        return ActionItem.WATCHED
    return "" if row.state == State.DISCARDED else ActionItem.FAILED


def _stuck_groups(rows: Sequence[Watched]) -> set[tuple[int, str]]:
    """The groups whose head needs a person. Records behind such a head prove nothing, and cannot fail in bulk."""
    behind = [row for row in rows if row.place == GroupPlace.WAITING]
    if not behind:
        return set()
    heads = Record.objects.filter(
        place=GroupPlace.HEAD,
        destination__in={row.destination_id for row in behind},
        group_key__among={row.group_key for row in behind},
    )
    found = heads.values_list("destination_id", "group_key", "is_open", "due_at")
    return {(destination, group) for destination, group, is_open, due_at in found if is_open and not due_at}


def waiting_for(action: Action, watched: Sequence[Watched]) -> tuple[str, str]:
    """What an action waits for: a value for `Action.waits_for`, and a sentence for people."""
    unsent = [row for row in watched if row.state != State.SUCCEEDED]
    if not unsent:
        note = f"Waiting for the consumer's receipts for {plural(len(watched), 'record')}."
        return (Action.CONSUMER, note) if watched else ("", "")
    stopped = Q(paused_at__isnull=False) | Q(held_at__isnull=False)
    if destination := Destination.objects.filter(stopped, pk__in={row.destination_id for row in unsent}).first():
        return Action.DESTINATION, f"Waiting for {destination}, which is {destination.condition}."
    if not (retried := sum(row.retried for row in unsent)):
        return Action.DELIVERY, ""
    note = f"Waiting for the next attempt of {plural(retried, 'record')}."
    if action.left and _could_halt(action, watched):
        note += " No more are sent meanwhile, and it halts if the attempts run out."
    return Action.DELIVERY, note


def _could_halt(action: Action, watched: Sequence[Watched]) -> bool:
    """Whether the action would halt if all the records being retried ran out of attempts."""
    return action.strikes + sum(row.retried for row in watched) >= (1 if action.trial else STRIKES)


def _rate_limit(action: Action) -> RateLimit:
    return RateLimit(action.rate or DEFAULT_RATE, 1, action.rate_used_until)
