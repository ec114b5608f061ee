"""All of an import's rejected rows at once: as a download, or dismissed."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Length

from ledger.db.steps import STEP_ROWS, by_size
from ledger.db.write_lock import yielding_lock
from ledger.models import Activity, Event, Import, Rejection, Tally
from ledger.queries import downloads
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
            with yielding_lock(), transaction.atomic():
                if not done:  # With the first step, so that no interruption leaves it out.
                    later = imported.rejections.filter(id__gt=through, resolution="").count()
                    count = Tally.totals(Tally.IMPORT_REJECTION, subject=imported.pk)["open"] - later
                    summary = f"Dismissed {plural(count, 'rejected row')} of {imported.name}"
                    Activity.log(
                        actor, Event.DISMISSED, summary, reason.strip(), destination_id=imported.destination_id
                    )
                done += rejections.close(ids, Rejection.DISMISSED, actor)
    return done


def export(imported: Import, form: str, payloads: bool) -> Iterator[bytes]:
    names = (*COLUMNS, "payload") if payloads else COLUMNS
    sized = imported.rejections.annotate(size=Length("payload"))
    steps = (Rejection.objects.filter(id__among=ids).order_by("id").values(*names) for ids in by_size(sized))
    shown = ([list((row | {"reason": readable(row["reason"], payloads)}).values()) for row in step] for step in steps)
    return downloads.stream(form, names, shown)


def _steps(rows: QuerySet[Rejection], column: str) -> Iterator[list[tuple[int, int]]]:
    after = 0
    while step := list(rows.filter(id__gt=after).order_by("id").values_list("id", column)[:STEP_ROWS]):
        yield step
        after = step[-1][0]
