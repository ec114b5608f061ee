"""Who may steer an action, which is to start, cancel or resume it: whoever could have started it on its records."""

from dataclasses import replace

from ledger.accounts import users
from ledger.models import Action, Record
from ledger.roles import Actor
from ledger.transitions.facts import Facts
from ledger.transitions.verbs import VERBS


def refusal(action: Action, actor: Actor) -> str:
    """Why this person may not steer the action. Empty if they may."""
    verb = VERBS[action.verb]
    role = "operator" if action.imported_id else verb.role
    if not actor.may(role):
        return f"This needs the {role} role."
    # A preview has already skipped the records that its maker may not touch.
    if actor.may("operator") or (actor.name, actor.role) == (action.actor, action.role):
        return ""
    operator = replace(actor, role="operator")

    def beyond(facts: Facts) -> str:
        return "" if verb.refusal_given(facts, operator) else verb.refusal_given(facts, actor)

    left = action.items.filter(skip="", record__gt=action.through).values("record_id")
    barred = Record.objects.filter(id__in=left).alias(why=Facts.in_sql(actor, beyond)).exclude(why="")
    return "This needs the operator role, as support may not do it to some of its records." if barred.exists() else ""


def lapse(action: Action) -> str:
    """Why a running action must halt: whoever set it going has lost the right since. Empty while they have it."""
    then = action.acts_as
    now = replace(then, role=users.role_now(then))
    if now == then or not refusal(action, now):
        return ""
    return f"{then.name} set it going and no longer has the right to, so the rest were left as they are."
