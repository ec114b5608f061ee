"""Lets a list of succeeded records step over an import's backlog, as no index has the records by state."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from django.db.models import Q, Sum
from django.db.models.expressions import RawSQL

from ledger.models import Event, State, Tally

LARGE = 2000  # Reading past fewer pending records is quicker than stepping over them.
MOST = 10  # Backlogs, the newest. Each may cost a page two more queries.

# An ID above which an import has no succeeded record. Such a record has an attempt, or a line of history that made it
# succeed, unless retention or erasure has dropped its attempts. The newest attempts may be those of other imports, so
# it looks through some for the import's own.
# Planner hint: BETWEEN in place of `=`, with imported_id in the ORDER BY, picks `record_import`.
_CEILING = f"""WITH newest AS (
    SELECT id FROM ledger_record WHERE imported_id BETWEEN %s AND %s ORDER BY imported_id DESC, id DESC LIMIT 1
), sent AS (
    SELECT COALESCE(
        MAX(CASE WHEN (SELECT r.imported_id FROM ledger_record r WHERE r.id = record_id) = %s THEN record_id END),
        MIN(record_id), 0) AS id
    FROM (
        SELECT record_id FROM ledger_attempt WHERE record_id <= (SELECT id FROM newest)
        ORDER BY record_id DESC LIMIT 500
    ) AS latest
) SELECT MAX(id) FROM (
    SELECT id FROM sent
    UNION ALL SELECT through FROM ledger_retention
    UNION ALL SELECT (
        SELECT record_id FROM ledger_history
        WHERE record_id > (SELECT id FROM sent) AND record_id <= (SELECT id FROM newest)
            AND (state = '{State.SUCCEEDED}' OR verb = '{Event.ERASED}')
        ORDER BY record_id DESC LIMIT 1
    )
) AS candidates"""


def around_backlogs(imports: Sequence[int]) -> Iterator[Q]:
    """Conditions that between them match each succeeded record of `imports` once, from the newest import back."""
    pending = Tally.objects.filter(kind=Tally.IMPORT, label=State.PENDING, subject__among=imports)
    large = pending.values_list("subject").annotate(total=Sum("count")).filter(total__gte=LARGE)
    backlogs = {pk for pk, _ in large.order_by("-subject")[:MOST]}
    for have_backlogs, run in groupby(sorted(imports, reverse=True), backlogs.__contains__):
        if have_backlogs:
            yield from (Q(imported=pk, id__lte=RawSQL(_CEILING, [pk] * 3)) for pk in run)
        else:
            yield Q(imported__among=list(run))
