"""Fills a ledger with a past. Runs inside an installation.

Succeeded records are written by SQL, as delivering millions would take too long; failures go through the real intake,
claim and settling, with replies made up here.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

from django.db import connection, transaction
from django.utils import timezone

from benchmarks.rig import order
from ledger.db import sets
from ledger.delivery.claim import claim
from ledger.intake import take
from ledger.intake.rows import Row
from ledger.models import Attempt, Batch, Destination, Import, Record, Revision, Tally
from ledger.models.tally import hour_of
from ledger.providers.base import Reply, Result, Verdict
from ledger.transitions.causes import digest
from ledger.transitions.settling import settle

STEP = 100_000
FAILURES = [
    Result(Verdict.RETRYABLE, "InternalError", "Try again later."),
    Result(Verdict.PERMANENT, "InvalidParameterValue", "Value 12 is out of range."),
    Result(Verdict.PERMANENT, "InvalidMessageContents", "Character #x0 is not allowed."),
    Result(Verdict.UNKNOWN, "MissingFromReply", "The reply does not mention it."),
]


def _generate(model, ids, **columns):
    """`columns` holds SQL in terms of `n`, the ID, or else a value in a list."""
    given = {f.column: [f.default] for f in model._meta.fields if f.has_default()} | columns
    cells = ", ".join("%s" if isinstance(value, list) else value for value in given.values())
    if sets.on_postgres():
        series = f"SELECT generate_series({ids[0]}::bigint, {ids[-1]})"
    else:
        series = f"SELECT {ids[0]} UNION ALL SELECT n + 1 FROM series WHERE n < {ids[-1]}"
    sets.execute(
        f"""WITH RECURSIVE series(n) AS ({series})
        INSERT INTO {model._meta.db_table} ({", ".join(given)}) SELECT {cells} FROM series""",
        [value[0] for value in given.values() if isinstance(value, list)],
    )


def _reserve(model, count):
    if not sets.on_postgres():
        ids = sets.reserve_ids(model, count)
        return range(ids[0], ids[-1] + 1)
    [first] = sets.reserve_ids(model, 1)
    sets.execute(f"SELECT setval('{model._meta.db_table}_id_seq', {first + count - 1})")
    return range(first, first + count)


@transaction.atomic
def _succeeded(imported, ids, batches):
    destination, count, at = imported.destination, imported.rows, imported.created_at
    batch, own, payload = f"{batches[0]} + (n - {ids[0]}) / 10", [destination.pk], order(0, "past")
    token = "md5(n::text)" if sets.on_postgres() else "lower(hex(randomblob(16)))"
    _generate(
        Record,
        ids,
        id="n",
        destination_id=own,
        imported_id=[imported.pk],
        event_id="'past-' || n",
        reference="'past' || n",
        original_hash=[digest(payload)],
        size=[len(payload)],
        created_at=[at],
        updated_at=[at],
        state=["succeeded"],
        attempts="1",
        batch_id=batch,
    )
    _generate(Revision, ids, record_id="n", token=token, payload=[payload])
    _generate(
        Attempt,
        ids,
        record_id="n",
        number="1",
        batch_id=batch,
        entry_id=f"(n - {ids[0]}) %% 10",
        revision="1",
        outcome=["succeeded"],
        message_id=token,
    )
    _generate(
        Batch,
        batches,
        id="n",
        destination_id=own,
        operation=["SendMessageBatch"],
        request_id=token,
        started_at=[at],
        settled_at=[at],
        replied=[True],
        submitted="10",
        succeeded="10",
    )
    keys = [
        (Tally.STATE, 0, destination.pk, "succeeded"),
        (Tally.IMPORT, imported.pk, destination.pk, "succeeded"),
        (Tally.IMPORT, imported.pk, destination.pk, "read"),
        (Tally.OUTCOME, hour_of(at), destination.pk, "succeeded"),
    ]
    Tally.add(dict.fromkeys(keys, count))


def succeeded(name, count):
    destination, count = Destination.named(name), count // 10 * 10
    files = []
    for done in range(0, count, STEP):
        rows, at = min(STEP, count - done), timezone.now() - timedelta(days=7 * (1 - done / count))
        imported = Import.objects.create(
            destination=destination, origin="file", name="past.jsonl", rows=rows, created_at=at
        )
        files.append((imported, _reserve(Record, rows), _reserve(Batch, rows // 10)))

    def write(file):
        _succeeded(*file)
        connection.close()

    with ThreadPoolExecutor(2 if sets.on_postgres() else 1) as pool:
        list(pool.map(write, files))
    _rest()


def stop_logging():
    """PostgreSQL then fills the large tables with no write-ahead log, and reads them as before."""
    for model in (Record, Revision, Attempt, Batch):
        sets.execute(f"ALTER TABLE {model._meta.db_table} SET UNLOGGED")


def failed(name, count, kinds=4, prefix="bad"):
    """The destination must allow one attempt, and have nothing else due."""
    destination = Destination.named(name)
    for done in range(0, count, 2000):
        at = timezone.now() - timedelta(days=2 * (1 - done / count))
        rows = [Row(n, order(n, prefix)) for n in range(done, min(done + 2000, count))]
        take.take(take.stream(destination, "api", "benchmark", at), rows, now=at)
        with transaction.atomic():
            calls = claim(destination, 200, at + timedelta(seconds=1))
            for call in calls:
                call.reply = Reply([FAILURES[row.id % kinds] for row in call.rows], request_id=str(uuid4()))
            settle(destination, calls, at + timedelta(seconds=1))
    _rest()


def _rest():
    """As a ledger in use would be: tallies folded, and on PostgreSQL vacuumed."""
    while Tally.objects.filter(folded=None).exists():
        Tally.fold()
    for statement in ("VACUUM ANALYZE", "CHECKPOINT") if sets.on_postgres() else ():
        sets.execute(statement)
