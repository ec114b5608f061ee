"""The text that erased records share with others: the errors of their calls, their causes, holds and alerts.

An error that answered a whole call may quote any record in it, and was copied to all of them: the *neighbours*.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Replace

from ledger.models import (
    Action,
    Activity,
    Alert,
    Attempt,
    Batch,
    Cause,
    CauseLink,
    Destination,
    Event,
    History,
    PrunedAttempt,
    Record,
    State,
)
from ledger.text import ERASED, GONE
from ledger.transitions.causes import digest, foreign, pattern_of

# By destination, the error codes that are no record's text and so may stay, each with a sentence of our own.
KnownCodes = Mapping[int, Mapping[str, str]]


def lock_destinations(ids: Sequence[int]) -> None:
    """Keeps a worker from writing a hold's reason while the records are being erased."""
    chosen = Destination.objects.filter(id__in=Record.objects.filter(id__among=ids).values("destination"))
    list(chosen.order_by("id").select_for_update(no_key=True).values_list("id"))


def lock_neighbours(ids: Sequence[int]) -> None:
    """Locks the records and their neighbours in one statement, in order, so that settling cannot deadlock with it."""
    failed = list(_failed(_calls(ids)).values_list("id", flat=True))
    chosen = Record.objects.filter(id__among={*ids, *_carried(failed)})
    list(chosen.order_by("id").select_for_update(no_key=True).values_list("id"))


def erase(ids: Sequence[int], actions: Collection[int], known: KnownCodes) -> None:
    """Call it while the records still have their attempts. `actions` are those that took in any of them."""
    calls, links = _calls(ids), CauseLink.objects.filter(record__among=ids)
    causes = set(links.values_list("cause", flat=True))
    causes.update(Record.objects.filter(id__among=ids, cause__isnull=False).values_list("cause", flat=True))
    links.delete()

    errors, quoting = defaultdict[tuple[int, str, str], list[int]](list), set[int]()
    failed = _failed(calls).order_by("id").select_for_update()
    for pk, destination, code, message in failed.values_list("id", "destination", "error_code", "error_message"):
        errors[destination, code, message].append(pk)
    for (destination, code, message), batches in errors.items():
        filed = Cause.objects.filter(
            destination=destination, code=foreign(code), pattern=pattern_of(foreign(code), message)
        )
        found = list(filed.values_list("id", flat=True))
        causes.update(found)
        quoting |= _erase_call_error(code, message, _left_of(code, known[destination]), batches, found, calls) - set(
            ids
        )

    neighbours = Record.objects.filter(id__among=quoting)
    _erase_causes(causes, set(neighbours.values_list("cause", flat=True)), actions, known)
    # Each stays under its cause, and shows what is left of that.
    cause = Cause.objects.filter(pk=OuterRef("cause"))
    neighbours.update(error_code=Subquery(cause.values("code")), error_message=Subquery(cause.values("pattern")))
    # Settling would otherwise write back the error that it read when it claimed the record.
    neighbours.filter(state=State.SENDING).update(version=F("version") + 1)
    _erase_holds(calls, known)


def _calls(ids: Sequence[int]) -> list[int]:
    tables = (Attempt.objects, PrunedAttempt.objects)
    return list({pk for rows in tables for pk in rows.filter(record__among=ids).values_list("batch", flat=True)})


def _carried(batches: Sequence[int]) -> set[int]:
    tables = (Attempt.objects, PrunedAttempt.objects)
    return {pk for rows in tables for pk in rows.filter(batch__among=batches).values_list("record", flat=True)}


def _failed(calls: Sequence[int]) -> QuerySet[Batch]:
    """The calls that failed whole. One with no reply has only our own sentence."""
    return Batch.objects.filter(id__among=calls, replied=True).exclude(error_code="", error_message="")


def _erase_call_error(
    code: str, message: str, kept: tuple[str, str], batches: list[int], causes: list[int], calls: list[int]
) -> set[int]:
    """Erases one error from its batches and attempts. Returns the records that still show it as their own."""
    carried = _carried(batches)
    # A neighbour that got the same answer in a call without the erased records has it in its own right.
    elsewhere = Attempt.objects.filter(record__among=carried, code=code).exclude(batch__among=calls)
    answers, pattern = set(elsewhere.values_list("record", "message")), pattern_of(foreign(code), message)
    own = {pk for pk, answer in answers if pattern_of(foreign(code), answer) == pattern}
    CauseLink.objects.filter(record__among=carried - own, cause__among=causes).delete()

    Batch.objects.filter(id__among=batches).update(error_code=kept[0], error_message=kept[1])
    Attempt.objects.filter(batch__among=batches, code=code, message=message).update(code=kept[0], message=kept[1])
    late = History.objects.filter(record__among=carried, verb=Event.LATE_REPLY)
    late.filter(detail__endswith=f": {message} ({code})").update(detail=GONE)
    showing = Record.objects.filter(id__among=carried, error_code=foreign(code), error_message=message)
    return {
        pk for pk in showing.filter(cause__isnull=False).values_list("id", flat=True) if (pk, message) not in answers
    }


def _erase_causes(ids: Collection[int], in_use: Collection[int], actions: Collection[int], known: KnownCodes) -> None:
    """A cause that another record came to by itself is that record's text too, and stays. The rest lose theirs."""
    emptied = Cause.objects.filter(~Exists(CauseLink.objects.filter(cause=OuterRef("pk"))), id__among=ids)
    for pk, destination, code in list(emptied.values_list("id", "destination", "code")):
        kept, sentence = _left_of(code, known[destination])
        # A new fingerprint keeps the same error, should it come again, from being filed under this cause.
        Cause.objects.filter(pk=pk).update(code=kept, pattern=sentence, fingerprint=digest(f"{ERASED} {pk}"))
        if pk not in in_use:  # Otherwise neighbours still need the note on how to fix it.
            Cause.objects.filter(pk=pk).update(note="")
            Activity.objects.filter(cause=pk).exclude(reason="").update(reason=ERASED)
        if kept != code:
            _erase_code(pk, code, actions)


def _erase_code(cause: int, code: str, actions: Collection[int]) -> None:
    """Takes a cause's code out of the alerts, Activity lines and descriptions of actions that name the cause."""
    Alert.objects.filter(kind="cause", subject=cause).update(code=ERASED)
    _replace(Activity.objects.filter(cause=cause), "summary", f"fix {code}", f"fix cause {cause}")
    named = Activity.objects.filter(Q(action_id__isnull=False) | Q(verb=Event.EXPORTED))
    for label, chosen, lines in (
        (f"cause {cause}: ", Action.objects.all(), named),
        (", code ", Action.objects.filter(id__among=actions), named.filter(action_id__among=actions)),
    ):
        _replace(chosen, "description", label + code, label + ERASED)
        _replace(lines, "summary", label + code, label + ERASED)


def _erase_holds(calls: Sequence[int], known: KnownCodes) -> None:
    for held in Destination.objects.filter(hold_batch__among=calls):
        held.hold_code, held.hold_reason = _left_of(held.hold_code, known[held.pk])
        held.save(update_fields=["hold_code", "hold_reason"])
    for line in Activity.objects.filter(verb=Event.HELD, batch__among=calls).select_related("destination"):
        line.summary, line.reason = f"Held {line.destination}", GONE
        line.save(update_fields=["summary", "reason"])


def _left_of(code: str, known: Mapping[str, str]) -> tuple[str, str]:
    """The code and message that take the place of an erased error."""
    return (code, known[code]) if code in known else (code and ERASED, GONE)


def _replace(rows: QuerySet[Action] | QuerySet[Activity], column: str, old: str, new: str) -> None:
    rows.filter(**{f"{column}__contains": old}).update(**{column: Replace(column, Value(old), Value(new))})
