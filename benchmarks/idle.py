"""What `batchops up` costs while it has nothing to do, its database and broker included."""

import os
import time
from pathlib import Path

from benchmarks.rig import STORES, heading, orders, report
from tests.support.installation import ROOT

TARGET = 0.02  # Of a core.
SETTLING = 7  # Seconds. A worker looks more often for a while after it has had work.


def cpu(processes):
    """Seconds used so far by these processes and all below them, those that have ended included."""
    ticks = 0
    for pid in [pid for process in processes for pid in (process.pid, *process.descendants())]:
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def measure(rig, store, span):
    """The share of a core, and queries a second."""
    scaled_out, log = store == "PostgreSQL", rig.folder / f"{store}.queries"
    counting = {"PYTHONPATH": f"{ROOT}:{ROOT / 'benchmarks' / 'counting'}", "QUERY_LOG": str(log)}
    with rig.sandbox() as sandbox, rig.installation(store, scaled_out, **counting) as site:
        site.add_destination("orders", "sqs", **sandbox.settings())
        site.submit("orders", orders(100))
        processes = [site.up(), *([rig.postgres.process, rig.redis.process] if scaled_out else [])]
        site.wait_until(lambda: sandbox.stats()["accepted"] == 100)
        if scaled_out:  # Or autovacuum would do it once, inside the measured time.
            site.python("from ledger.db import sets; sets.execute('VACUUM ANALYZE')")
        time.sleep(SETTLING)
        used, queries, began = cpu(processes), log.stat().st_size, time.monotonic()
        time.sleep(span)
        used, queries, span = cpu(processes) - used, log.stat().st_size - queries, time.monotonic() - began
    assert queries, "No query was counted."
    return used / span, queries / span


def run(rig):
    span = rig.size(60, 5)
    heading(f"An idle installation, over {span} seconds")
    for store, name in zip(STORES, ("Embedded", "PostgreSQL and Redis"), strict=True):
        share, queries = measure(rig, store, span)
        report(name, f"{share:.1%} of a core", share / TARGET, f"{TARGET:.0%} of a core", "at most 1")
        report("", f"{queries:.1f} queries/s")
