"""The check constraints on each record. `verify` proves the rules that span rows."""

from django.db.models import BooleanField, CheckConstraint, ExpressionWrapper, F, Q
from django.db.models.lookups import Exact

from ledger.models.states import Consumer, GroupPlace, State


def _exactly_when(one: Q, other: Q) -> Q:
    return Q(Exact(ExpressionWrapper(one, BooleanField()), ExpressionWrapper(other, BooleanField())))


def _any(column: str, *values: str) -> Q:
    """Not IN, for which SQLite would build a table of the values for each row that it checks."""
    return Q(*((column, value) for value in values), _connector=Q.OR)


_FINISHED = Q(state__in=State.FINISHED)
_IN_DOUBT = Q(doubt_since__isnull=False)
_DUE = Q(due_at__isnull=False)
_WAITING = Q(place=GroupPlace.WAITING)

_RULES = {
    "known_words": _any("state", *State.ALL) & _any("consumer", "", *Consumer.ALL),
    "pruned_when_finished": Q(pruned=False) | (_FINISHED & Q(is_open=False)),
    "unknown_is_in_doubt": _IN_DOUBT | ~Q(state=State.UNKNOWN),
    "doubt_fits_state": ~_IN_DOUBT
    | _any("state", State.UNKNOWN, State.SENDING, State.DISCARDED)
    | Q(state=State.PENDING, risk_accepted=True),
    "risk_needs_doubt": Q(risk_accepted=False) | _IN_DOUBT | Q(arrived=True),
    "open_when_failed": _exactly_when(
        Q(is_open=True), _any("state", *State.OPEN) | Q(state=State.SUCCEEDED, consumer__in=Consumer.OPEN)
    ),
    "open_has_cause": Q(is_open=False) | Q(cause__isnull=False, first_failed_at__isnull=False),
    "can_be_restored": _exactly_when(Q(state=State.DISCARDED), ~Q(restore_to="")),
    "can_be_handed_back": _exactly_when(
        Q(state=State.CORRECTING) | Q(restore_to=State.CORRECTING), ~Q(hand_back_to="")
    ),
    "receipt_has_deadline": _exactly_when(Q(consumer=Consumer.AWAITED), Q(receipt_due_at__isnull=False)),
    # An unknown is due only while it may be resent.
    "due_when_sendable": Q(state=State.UNKNOWN)
    | _exactly_when(_DUE, Q(state__in=(State.PENDING, State.RETRYING)) & ~_WAITING),
    "urgent_is_due": Q(urgent=False) | _DUE,
    "charged_for_attempts": Q(charged__lte=F("attempts")),
    "place_fits_state": Q(place="") | _exactly_when(Q(place=GroupPlace.OUT), _FINISHED | Q(group_key="")),
    "waiting_is_not_sent": ~_WAITING | (~_DUE & ~Q(state=State.SENDING)),
}
CONSTRAINTS = [CheckConstraint(name=f"record_{name}", condition=rule) for name, rule in _RULES.items()]
