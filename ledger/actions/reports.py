"""What an action did, in all and for each record."""

from collections import Counter

from django.db.models import Case, Q, QuerySet, TextField, Value, When

from ledger.errors import Problem
from ledger.models import Action, ActionItem
from ledger.queries.masking import HIDDEN
from ledger.roles import Actor
from ledger.text import plural
from ledger.transitions.verbs import CORRECT, OVERWRITES, VERBS

RESULTS = ("done", "failed", "skipped", "waiting")  # A failed record was acted on, and then failed again.


def results(action: Action, actor: Actor, only: str = "") -> QuerySet[ActionItem]:
    """An action's items, to be ordered by `record_id`. Each has a `result`, and a `why` that this person may read."""
    if only not in ("", *RESULTS):
        raise Problem(f"The filter 'result' must be one of: {', '.join(RESULTS)}.")
    waiting = Q(record__gt=action.through)
    if action.imported_id:
        waiting |= Q(fate=ActionItem.WATCHED)
    conditions = {
        "skipped": Q(skip__gt=""),
        "failed": Q(fate=ActionItem.FAILED),
        "waiting": waiting & Q(skip=""),
        "done": ~waiting & Q(skip="", record__lte=action.through),
    }
    result = Case(*(When(condition, then=Value(name)) for name, condition in conditions.items()))
    hidden = [When(skip__gt="", then=Value(HIDDEN))] if _quotes_payloads(action, actor) else []
    why = Case(
        *hidden,
        When(skip="", then="note" if actor.sees_payloads else Value("")),
        default="skip",
        output_field=TextField(),
    )
    items = action.items.filter(conditions.get(only, Q())).annotate(result=result, why=why)
    return items.defer("payload")


def skips(action: Action, actor: Actor) -> list[tuple[str, int]]:
    """How many records are skipped for each reason, the commonest first."""
    if action.skipped and _quotes_payloads(action, actor):
        return [(HIDDEN, action.skipped)]
    return Counter[str](action.skips).most_common()


def done_in_words(action: Action) -> str:
    """What a started action does to a record, such as "discarded" or "assigned to sam"."""
    verb = VERBS[action.verb]
    return f"{verb.done} to {action.owner['name'] if action.owner else 'nobody'}" if verb.needs_owner else verb.done


def in_words(action: Action, actor: Actor) -> str:
    verb = VERBS[action.verb]
    if not action.started_at:
        words = [f"{plural(action.left, 'record')} will be {verb.done}." if action.left else "Nothing was changed."]
    elif action.left:
        words = [f"{action.done:,} of {plural(action.done + action.left, 'record')} {done_in_words(action)}."]
    else:
        words = [f"{plural(action.done, 'record')} {done_in_words(action)}." if action.done else "Nothing was changed."]
    if action.failed:
        words.append(f"{action.failed:,} failed again.")
    reasons = skips(action, actor)
    words += [f"{count:,} skipped: {why}" for why, count in reasons[:3]]
    if others := sum(count for _, count in reasons[3:]):
        words.append(f"{others:,} skipped for other reasons.")
    if not action.started_at and action.left and verb.may_overwrite(action.destination):
        words.append(OVERWRITES)
    return " ".join([*words, action.note]).strip()


def _quotes_payloads(action: Action, actor: Actor) -> bool:
    return action.verb == CORRECT.name and not actor.sees_payloads
