"""`verify`: proves the stored counts and states from attempts and history, in one snapshot."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from django.db import connection

from ledger.db import sets
from ledger.db.snapshot import snapshot
from ledger.db.steps import by_size
from ledger.maintenance import invariants
from ledger.models import Attempt, Batch, Heartbeat, Record, Revision
from ledger.transitions.causes import digest

SHOWN = 20  # The most problems reported of each sort: records, batches, counts and so on.
RECENT_BATCHES = 200


def verify() -> list[str]:
    """A sentence for each thing that disagrees, up to a few of each kind. Empty if the ledger balances."""
    with _snapshot():
        return [*_records("true"), *_order(), *_batches("true"), *_tallies(), *_imports(), *_payloads()]


def verify_recent() -> list[str]:
    with _snapshot():
        batches = list(Batch.objects.order_by("-id").values_list("id", flat=True)[:RECENT_BATCHES])
        records = Attempt.objects.filter(batch__among=batches).values_list("record_id", flat=True)[:5000]
        return [*_records(*sets.among("r.id", records)), *_batches(*sets.among("b.id", batches))]


def check_recent() -> None:
    """The chore that verifies the latest batches. A problem that it finds stays until a whole `verify` passes."""
    problems, last = verify_recent(), Heartbeat.objects.filter(name=Heartbeat.VERIFY).first()
    if not (last and last.problem):
        report(problems)


def report(problems: list[str]) -> None:
    Heartbeat.record(Heartbeat.VERIFY, "\n".join(problems))


@contextmanager
def _snapshot() -> Iterator[None]:
    with snapshot():
        if sets.on_postgres():
            # Planner hint: with statistics from when a table was small, PostgreSQL would scan it for each record.
            sets.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        yield


def _records(scope: str, *params: Any) -> Iterator[str]:
    what = "r.event_id, (SELECT name FROM ledger_destination d WHERE d.id = r.destination_id), r.state"
    for (event_id, destination, state), broken in _breaking(invariants.RECORDS, what, "ledger_record r", scope, params):
        yield f"Record {event_id} of {destination} ({state}): {broken}."


def _order() -> Iterator[str]:
    ids = [pk for (pk,) in _rows(f"{invariants.overtakers(connection.vendor)} LIMIT {SHOWN}")]
    for event_id, destination in Record.objects.filter(id__in=ids).values_list("event_id", "destination__name"):
        yield f"Record {event_id} of {destination}: it overtook an earlier record of its group."


def _batches(scope: str, *params: Any) -> Iterator[str]:
    for (pk,), broken in _breaking(invariants.BATCHES, "b.id", "ledger_batch b", scope, params):
        yield f"Batch {pk}: {broken}."


def _breaking(checks: Mapping[str, str], what: str, table: str, scope: str, params: Any) -> Iterator[tuple[Any, str]]:
    flags = ", ".join(f"({broken})" for broken in checks.values())
    any_broken = " OR ".join(f"({broken})" for broken in checks.values())
    for row in _rows(f"SELECT {flags}, {what} FROM {table} WHERE {scope} AND ({any_broken}) LIMIT {SHOWN}", params):
        yield row[len(checks) :], "; ".join(name for name, flag in zip(checks, row, strict=False) if flag)


def _tallies() -> Iterator[str]:
    # Planner hint: `settled` is read three times, and NOT MATERIALIZED stops every batch being copied for that.
    query = f"""
    WITH standing AS (
        SELECT destination_id, imported_id, state, consumer, CASE WHEN is_open THEN cause_id END AS cause, COUNT(*) AS n
        FROM ledger_record GROUP BY 1, 2, 3, 4, 5
    ), settled AS NOT MATERIALIZED (SELECT * FROM ledger_batch WHERE settled_at IS NOT NULL)
    SELECT kind, subject, (SELECT name FROM ledger_destination d WHERE d.id = destination_id), label,
        SUM(stored), SUM(n)
    FROM (
        SELECT kind, subject, destination_id, label, n, 0 AS stored
        FROM ({invariants.tallies(connection.vendor)}) AS proven
        UNION ALL SELECT kind, subject, destination_id,
            CASE WHEN label IN ('retryable', 'permanent') THEN 'failed' ELSE label END, 0, count
        FROM ledger_tally WHERE kind <> 'trend'
    ) AS sides GROUP BY kind, subject, destination_id, label HAVING SUM(stored) <> SUM(n) LIMIT {SHOWN}"""
    for kind, subject, destination, label, stored, proven in _rows(query):
        about = f"{kind} {subject}" if subject else kind
        yield f"The count of '{label}' ({about}) for {destination} is stored as {stored}, but is really {proven}."


def _imports() -> Iterator[str]:
    query = f"""SELECT id, rows, read FROM (
        SELECT id, i.rows, (SELECT COALESCE(SUM(count), 0) FROM ledger_tally
            WHERE kind = 'import' AND subject = i.id AND label = 'read') AS read
        FROM ledger_import i WHERE status = 'done' AND i.rows IS NOT NULL
    ) AS files WHERE files.rows <> read LIMIT {SHOWN}"""
    for pk, rows, read in _rows(query):
        yield f"Import {pk} is called done, but {read} of its {rows} rows were read."


def _payloads() -> Iterator[str]:
    def altered() -> Iterator[str]:
        for step in by_size(Record.objects.filter(pruned=False)):
            originals = Revision.objects.filter(record__among=step, number=1)
            columns = ("record__event_id", "record__original_hash", "attributes", "payload")
            for event_id, original_hash, attributes, payload in originals.values_list(*columns):
                if digest(attributes + payload) != original_hash:
                    yield f"Record {event_id}: its first revision is not what came in."

    return islice(altered(), SHOWN)


def _rows(query: str, params: Any = ()) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, list(params))
        return list(cursor.fetchall())
