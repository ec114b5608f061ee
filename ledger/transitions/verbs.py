"""What people do to records. Pages, the API and commands all come through `act`, for one record or many."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import transaction

from ledger.errors import Problem
from ledger.models import Consumer, Resolution, State
from ledger.roles import Actor
from ledger.transitions import doubts, revising
from ledger.transitions.change import Change
from ledger.transitions.evidence import confirm
from ledger.transitions.rows import RecordRow, RevisionRow, current_revisions

STALE = "It has changed since you looked."
MISSING = "There is no such record."

# Beside the states, a verb can tell apart these two situations.
RESENDING = "resending"  # Pending, by a person's choice, while still in doubt.
UNPROCESSED = "unprocessed"  # Succeeded, but its consumer failed or said nothing.

SITUATIONS = {
    State.PENDING: "It is waiting to be sent.",
    State.SENDING: "It is being sent.",
    State.SUCCEEDED: "It has succeeded.",
    State.RETRYING: "It is waiting for its next attempt.",
    State.EXHAUSTED: "It ran out of attempts, and needs a requeue.",
    State.INVALID: "It failed permanently, and needs a correction.",
    State.CORRECTING: "It is with support.",
    State.UNKNOWN: "It may have been written: settle it on the Unknown page.",
    State.DISCARDED: "It was discarded.",
    RESENDING: "It is waiting to be sent again.",
    UNPROCESSED: "It was accepted, and its consumer has not finished it.",
}


def situation(row: Any) -> str:
    if row.state == State.PENDING and row.doubt_since:
        return RESENDING
    return UNPROCESSED if row.state == State.SUCCEEDED and row.is_open else row.state


class Act(Change):
    """A change that a person makes, with whatever its verb needs."""

    owner: Actor | None = None  # For `assign`.
    payloads: Mapping[int, str] = {}  # For `correct`, by record.
    attributes: Mapping[int, str] = {}  # Likewise, for a record that is not to keep its own.

    @cached_property
    def revisions(self) -> dict[int, RevisionRow]:
        return current_revisions(list(self.rows.values()))

    @cached_property
    def new_revisions(self) -> list[tuple[int, int, str, str]]:
        return []


@dataclass(frozen=True)
class Verb:
    name: str
    label: str
    done: str  # As history and messages put it.
    apply: Callable[[Act, RecordRow], str | None]  # May return a detail for history, or raise Problem before editing.
    support: tuple[str, ...] = ()  # The situations in which support may use it.
    operator: tuple[str, ...] = ()  # And those in which an operator also may.
    needs_reason: bool = False
    sends: bool = False

    @property
    def role(self) -> str:
        return "support" if self.support else "operator"

    def refusal(self, row: Any, actor: Actor) -> str:
        """Why this person cannot do this to a `RecordRow` or `Record`; empty if they can."""
        now = situation(row)
        if now not in self.support and now not in self.operator:
            return SITUATIONS[now]
        # What an operator has assigned to someone is theirs to correct.
        theirs = self.name == "correct" and row.owner_id is not None and row.owner_id == actor.user_id
        if not actor.may("support" if now in self.support or (theirs and now == UNPROCESSED) else "operator"):
            return "This needs the operator role." if actor.may("support") else f"This needs the {self.role} role."
        if self.name == "take" and row.owner_id is not None:
            return "It is already yours." if row.owner_id == actor.user_id else "Someone else has taken it."
        return "Its payload is no longer kept." if row.pruned and self.sends else ""

    def check(self, actor: Actor, reason: str) -> None:
        actor.require(self.role)
        if self.needs_reason and not reason.strip():
            raise Problem("Give a reason: it is kept in each record's history.")


@transaction.atomic
def act(
    verb: Verb,
    versions: Mapping[int, int | None],
    actor: Actor,
    reason: str = "",
    *,
    owner: Actor | None = None,
    payloads: Mapping[int, str] | None = None,
    attributes: Mapping[int, str] | None = None,
    action_id: int | None = None,
    now: datetime | None = None,
) -> dict[int, str]:
    """Applies `verb` to each record still at the version given (None for any). Returns why the rest were skipped."""
    verb.check(actor, reason)
    change = Act(now, actor, reason.strip(), action_id)
    change.owner, change.payloads, change.attributes = owner, payloads or {}, attributes or {}
    rows = change.lock(versions)
    skipped = dict.fromkeys(versions.keys() - change.rows.keys(), MISSING)
    for row in rows:
        try:
            if why := verb.refusal(row, actor) or (STALE if versions[row.id] not in (None, row.version) else ""):
                skipped[row.id] = why
            else:
                change.log(row, verb.done, verb.apply(change, row) or "")
        except Problem as problem:
            skipped[row.id] = str(problem)
    revising.store(change.new_revisions)
    change.save()
    return skipped


def _requeue(change: Change, row: RecordRow) -> None:
    if row.state != State.RETRYING:
        row.charged, row.refused_at = 0, None
    if row.state not in (State.RETRYING, State.UNKNOWN):  # Packed together again, unknowns could fail together again.
        row.batch_limit = None
    row.state, row.due_at = State.PENDING, change.now


def _set_aside(row: RecordRow, state: str) -> None:
    # A stack, since a record can be discarded while it is with support.
    row.state, row.prior_state, row.due_at = state, f"{row.state} {row.prior_state}".strip(), None


def _bring_back(change: Act, row: RecordRow) -> None:
    row.state, _, row.prior_state = row.prior_state.partition(" ")
    row.owner_id = None
    row.due_at = change.now if row.state in (State.PENDING, State.RETRYING) else None


def _send_for_correction(change: Act, row: RecordRow) -> None:
    if row.state in (State.INVALID, State.EXHAUSTED):
        _set_aside(row, State.CORRECTING)


def _take(change: Act, row: RecordRow) -> None:
    _send_for_correction(change, row)
    row.owner_id = change.actor.user_id


def _assign(change: Act, row: RecordRow) -> str:
    if change.owner and not change.owner.may("support"):
        raise Problem(f"{change.owner.name} cannot correct records.")
    _send_for_correction(change, row)
    row.owner_id = change.owner.user_id if change.owner else None
    return f"To {change.owner.name if change.owner else 'nobody'}."


def _discard(change: Act, row: RecordRow) -> None:
    row.owner_id = None
    if row.state == State.SUCCEEDED:
        row.consumer = Consumer.DISMISSED
        return
    if row.doubt_since:
        change.resolve(row, Resolution.DISCARDED)
        row.state, row.risk_accepted = State.UNKNOWN, False  # Restoring it must not resend it.
    _set_aside(row, State.DISCARDED)


def _restore(change: Act, row: RecordRow) -> None:
    if row.doubt_since:
        doubts.reopen(row.id, row.revision)
    _bring_back(change, row)


def _not_arrived(change: Act, row: RecordRow) -> None:
    change.resolve(row, Resolution.NOT_ARRIVED)
    row.doubt_since, row.risk_accepted = None, False
    _requeue(change, row)


def _resend(change: Act, row: RecordRow) -> None:
    row.risk_accepted = True
    _requeue(change, row)


def _revise(change: Act, row: RecordRow, payload: str) -> None:
    revising.start_again(row, payload)
    _requeue(change, row)
    attributes = change.attributes.get(row.id, change.revisions[row.id].attributes)
    change.new_revisions.append((row.id, row.revision, attributes, payload))


def _correct(change: Act, row: RecordRow) -> None:
    payload, attributes = change.payloads[row.id], change.attributes.get(row.id)
    found = revising.examine_correction(change.destination(row), row, change.revisions[row.id], payload, attributes)
    row.group_key, row.reference = found.group, found.reference
    row.owner_id = row.owner_id if change.actor.user_id is None else change.actor.user_id
    _revise(change, row, payload)


FIXABLE = (State.INVALID, State.CORRECTING)
IN_DOUBT = (State.UNKNOWN, RESENDING)

REQUEUE = Verb("requeue", "Requeue", "requeued", _requeue, operator=(State.RETRYING, State.EXHAUSTED), sends=True)
REQUEUE_INVALID = Verb(
    "requeue_invalid",
    "Requeue unchanged",
    "requeued unchanged",
    _requeue,
    operator=(State.INVALID,),
    needs_reason=True,
    sends=True,
)
SEND_FOR_CORRECTION = Verb(
    "send_for_correction",
    "Send for correction",
    "sent for correction",
    _send_for_correction,
    operator=(State.INVALID, State.EXHAUSTED),
)
TAKE = Verb("take", "Take", "taken", _take, support=FIXABLE)
ASSIGN = Verb("assign", "Assign", "assigned", _assign, support=FIXABLE, operator=(State.EXHAUSTED, UNPROCESSED))
HAND_BACK = Verb("hand_back", "Hand back", "handed back", _bring_back, support=(State.CORRECTING,))
NOTE = Verb("note", "Add a note", "noted", lambda change, row: None, support=tuple(SITUATIONS), needs_reason=True)
DISCARD = Verb(
    "discard",
    "Discard",
    "discarded",
    _discard,
    support=FIXABLE,
    operator=(State.PENDING, State.RETRYING, State.EXHAUSTED, *IN_DOUBT, UNPROCESSED),
    needs_reason=True,
)
RESTORE = Verb("restore", "Restore", "restored", _restore, operator=(State.DISCARDED,), sends=True)
ARRIVED = Verb(
    "arrived",
    "It arrived",
    "confirmed as arrived",
    lambda change, row: confirm(change, row, Resolution.ARRIVED),
    operator=IN_DOUBT,
    needs_reason=True,
)
NOT_ARRIVED = Verb(
    "not_arrived",
    "It did not arrive: send again",
    "confirmed as not arrived",
    _not_arrived,
    operator=IN_DOUBT,
    needs_reason=True,
    sends=True,
)
RESEND = Verb(
    "resend",
    "Resend and accept a possible duplicate",
    "resent in spite of doubt",
    _resend,
    operator=(State.UNKNOWN,),
    needs_reason=True,
    sends=True,
)
CORRECT = Verb(
    "correct",
    "Correct",
    "corrected",
    _correct,
    support=FIXABLE,
    operator=(State.EXHAUSTED, State.DISCARDED, UNPROCESSED),
    sends=True,
)
REPLAY = Verb(
    "replay",
    "Replay",
    "replayed",
    lambda change, row: _revise(change, row, change.revisions[row.id].payload),
    operator=(State.SUCCEEDED, UNPROCESSED),
    needs_reason=True,
    sends=True,
)

VERBS = {verb.name: verb for verb in list(globals().values()) if isinstance(verb, Verb)}
