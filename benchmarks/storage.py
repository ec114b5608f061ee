"""Bytes that PostgreSQL stores for a delivered record of 250 bytes, indexes and dead rows included."""

import psycopg

from benchmarks.rig import heading, orders, report
from tests.support.servers import Postgres

ROUNDS, TARGET = 6, 900
SIZE = """SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"""


def run(rig):
    count = rig.size(20_000, 1000)
    heading(f"Stored for a 250-byte record on PostgreSQL, in rounds of {count:,}")
    rig.postgres = rig.enter_context(Postgres(autovacuum="off"))  # It would run at a different point each time.
    with (
        rig.sandbox() as sandbox,
        rig.installation("PostgreSQL") as site,
        psycopg.connect(site.environment["DATABASE_URL"], autocommit=True) as database,
    ):
        site.add_destination("orders", "sqs", **sandbox.settings())
        empty, sizes = database.execute(SIZE).fetchone()[0], []
        for number in range(ROUNDS):
            site.submit("orders", orders(count, f"evt{number}"))
            site.run("drain", timeout=900)
            sizes.append(database.execute(SIZE).fetchone()[0] - empty)
            database.execute("VACUUM")
        assert sandbox.stats()["accepted"] == ROUNDS * count
    for name, size in (
        ("Straight after one bulk delivery", sizes[0] / count),
        (f"After {ROUNDS} rounds, with a VACUUM between", sizes[-1] / (ROUNDS * count)),
        ("Steady state: what the last three rounds added", (sizes[-1] - sizes[-4]) / (3 * count)),
    ):
        report(name, f"{size:,.0f} bytes", size / TARGET, f"{TARGET} bytes", "at most 1")
