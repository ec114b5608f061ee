"""All of an import's rejected rows at once: as a download, or dismissed."""

from collections.abc import Iterator
from itertools import accumulate

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Length

from ledger.db.steps import STEP_BYTES, STEP_ROWS
from ledger.intake.chunks import taking_turns
from ledger.models import Activity, Import, Rejection, Tally
from ledger.queries.export import csv_lines
from ledger.queries.masking import readable
from ledger.roles import Actor
from ledger.text import plural
from ledger.transitions import rejections, verbs

COLUMNS = ("line", "event_id", "code", "reason", "resolution")


def dismiss_all(imported: Import, through: int, actor: Actor, reason: str) -> int:
    """Only those up to the ID `through`, as a stream may have gained more since the person looked."""
    actor.require("operator")
    verbs.DISCARD.check(actor, reason)
    chosen, done = imported.rejections.filter(id__lte=through), 0
    for step in _steps(chosen, "resolution"):
        if ids := [pk for pk, resolution in step if not resolution]:
            with taking_turns(), transaction.atomic():
                if not done:  # With the first step, so that no interruption leaves it out.
                    later = imported.rejections.filter(id__gt=through, resolution="").count()
                    count = Tally.totals(Tally.IMPORT_REJECTION, subject=imported.pk)["open"] - later
                    summary = f"Dismissed {plural(count, 'rejected row')} of {imported.name}"
                    Activity.log(actor, "dismissed", summary, reason.strip(), destination_id=imported.destination_id)
                done += rejections.close(ids, Rejection.DISMISSED, actor)
    return done


def export(imported: Import, form: str, payloads: bool) -> Iterator[bytes]:
    names = (*COLUMNS, "payload") if payloads else COLUMNS
    if form == "csv":
        yield "\ufeff".encode() + csv_lines([names])
    for step in _steps(imported.rejections.annotate(size=Length("payload")), "size"):
        parts: dict[int, list[int]] = {}
        for (pk, _), total in zip(step, accumulate(size for _, size in step), strict=True):
            parts.setdefault(total // STEP_BYTES, []).append(pk)
        for ids in parts.values():
            found = Rejection.objects.filter(id__among=ids).order_by("id").values(*names)
            rows = [row | {"reason": readable(row["reason"], payloads)} for row in found]
            if form == "csv":
                yield csv_lines(list(row.values()) for row in rows)
            else:
                yield msgspec.json.Encoder().encode_lines(rows)


def _steps(rows: QuerySet[Rejection], column: str) -> Iterator[list[tuple[int, int]]]:
    after = 0
    while step := list(rows.filter(id__gt=after).order_by("id").values_list("id", column)[:STEP_ROWS]):
        yield step
        after = step[-1][0]
