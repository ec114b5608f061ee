"""Fills in the links that an erasure follows, from the text that 0.1.0 stored, and has the references read again."""

import re
from collections import defaultdict
from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import F, Q
from django.db.models.functions import Trim

STEP = 2000

# How 0.1.0 turned a message into a cause's pattern.
VARIABLE = re.compile(
    r"""
    "(?:[^"\\]|\\.)*(?:"|\\?$) | (?<!\w)'.*?(?:'(?!\w)|$) | `[^`]*` | “[^”]*” | ‘[^’]*’
    | (?<![\w.+-])[\w.+-]+@[\w.-]*\w | \b(?:[a-z]+://|arn:)\S*[^\s.,;)]
    | \b[a-f]{16,}\b
    | (?<![\w-])(?=[\w-]*\d)[\w-]+(?:[.,:/+][\w-]*\d[\w-]*)*
    """,
    re.VERBOSE | re.DOTALL,
)
LIST_INDEX = re.compile(r"\.\d+(?=[.:])")

FROM_RECORDS = [
    """INSERT INTO ledger_causelink (record_id, cause_id)
    SELECT id, cause_id FROM ledger_record WHERE cause_id IS NOT NULL""",
    # Of a pruned record, only the latest batch is still known.
    """INSERT INTO ledger_prunedattempt (record_id, batch_id)
    SELECT r.id, r.batch_id FROM ledger_record r JOIN ledger_batch b ON b.id = r.batch_id
    WHERE r.pruned AND b.failed + b.unknown > 0""",
]


def patterns(message: str) -> set[str]:
    masked = VARIABLE.sub("…", message[:1000]), LIST_INDEX.sub(".*", message[:1000])
    return {" ".join(each.split())[:200] for each in masked}


def link_former_causes(apps: Any, _: Any) -> None:
    """A record's attempts and history keep the messages that it was once filed by. History does not keep the code."""
    cause, link, attempt, history = (apps.get_model("ledger", n) for n in ("Cause", "CauseLink", "Attempt", "History"))
    filed = defaultdict(list)
    for pk, destination, pattern, code, at in cause.objects.values_list(
        "id", "destination", "pattern", "code", "created_at"
    ).iterator():
        filed[destination, hash(pattern)].append((pk, code.removeprefix("Provider."), at))

    def candidates(destination: int, message: str) -> list[Any]:
        return [each for pattern in patterns(message) for each in filed.get((destination, hash(pattern)), ())]

    def links() -> Any:
        failed = attempt.objects.exclude(code="", message="")
        for record, destination, code, message in failed.values_list(
            "record", "record__destination", "code", "message"
        ).iterator():
            code = code.removeprefix("Provider.")
            yield from ((record, pk) for pk, known, _ in candidates(destination, message) if known == code)
        told = history.objects.filter(verb__in=("failed_check", "came_in_failed", "consumer_failed"))
        for record, destination, detail, at in told.values_list(
            "record", "record__destination", "detail", "at"
        ).iterator():
            found = candidates(destination, detail or "The consumer could not finish the work.")
            yield from ((record, pk) for pk, _, made_at in found if len(found) == 1 or made_at == at)

    pairs = links()
    while step := list(islice(pairs, STEP)):
        link.objects.bulk_create([link(record_id=r, cause_id=c) for r, c in step], ignore_conflicts=True)


def link_holds(apps: Any, _: Any) -> None:
    """A hold began at the moment when the call that caused it was settled."""
    activity, alert, attempt, batch, destination = (
        apps.get_model("ledger", name) for name in ("Activity", "Alert", "Attempt", "Batch", "Destination")
    )
    holds = activity.objects.filter(verb="held")
    failed = batch.objects.filter(Q(failed__gt=0) | Q(unknown__gt=0))
    for call in failed.filter(settled_at__in=holds.values("at")).iterator():
        messages = {call.error_message, *attempt.objects.filter(batch=call).values_list("message", flat=True)} - {""}
        for line in holds.filter(destination=call.destination_id, at=call.settled_at):
            if line.reason.endswith(tuple(messages)):
                holds.filter(pk=line.pk).update(batch=call)
    alert.objects.filter(kind="held").update(code="")  # Nothing says which call it came from.
    for held in destination.objects.exclude(held_at=None):
        calls = failed.filter(Q(error_code=held.hold_code) | Q(attempts__code=held.hold_code), destination=held)
        destination.objects.filter(pk=held.pk).update(
            hold_batch=calls.order_by("id").values_list("id", flat=True).last()
        )


def link_notes(apps: Any, _: Any) -> None:
    """The lines of Activity about a cause or a rejected row name it only in their summary."""
    activity, cause, rejection = (apps.get_model("ledger", name) for name in ("Activity", "Cause", "Rejection"))
    for line in activity.objects.filter(verb="cause_noted").iterator():
        named = cause.objects.filter(destination=line.destination_id, code=line.summary.partition("how to fix ")[2])
        for chosen in (named, named.filter(note=line.reason)):
            if len(found := chosen[:2]) == 1:
                activity.objects.filter(pk=line.pk).update(cause=found[0])
                break
    for line in activity.objects.filter(verb="dismissed").iterator():
        if match := re.fullmatch(r"Dismissed the rejected line ([\d,]+) of import (\d+)", line.summary):
            rows = rejection.objects.filter(imported=match[2], line=match[1].replace(",", ""), resolved_at__lte=line.at)
            activity.objects.filter(pk=line.pk).update(
                rejection=rows.order_by("resolved_at").values_list("id", flat=True).last()
            )


def read_references_again(apps: Any, _: Any) -> None:
    destination, fill, record = (apps.get_model("ledger", name) for name in ("Destination", "ReferenceFill", "Record"))
    record.objects.filter(reference__isnull=False).exclude(reference=Trim(F("reference"))).update(
        reference=Trim("reference")
    )
    keyed = [each for each in destination.objects.all() if each.common_settings.get("reference_field")]
    fill.objects.bulk_create(fill(destination=each) for each in keyed)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0011_erasure_links")]

    operations = [
        *map(migrations.RunSQL, FROM_RECORDS),
        migrations.RunPython(link_former_causes),
        migrations.RunPython(link_holds),
        migrations.RunPython(link_notes),
        migrations.RunPython(read_references_again),
    ]
