"""One `drain` on SQLite beside bare boto3, and how it holds up under history, faults, order and other shapes."""

import statistics

from benchmarks.rig import delivery_rate, heading, inside, orders, report
from benchmarks.workers import IN_FLIGHT, bare_rate

TARGET = "1.5; aim for 2"


def drain_rate(rig, count, history=0, faults=0, fifo=False, destinations=1, tls=False, **shape):
    with rig.sandbox(tls) as sandbox, rig.installation("SQLite") as site:
        target = sandbox.settings("sqs", "orders.fifo" if fifo else "orders") | {"concurrency": IN_FLIGHT}
        site.add_destination("orders", "sqs", **target, **({"group_field": "account"} if fifo else {}))
        if history:
            inside(site, "benchmarks.history:succeeded", "orders", history)
        if destinations > 1:
            inside(site, "benchmarks.drain:spread", destinations, count)
        else:
            site.submit("orders", orders(count, **shape))
        if faults:
            sandbox.chaos(faults, faults)
        # With faults, some records stay unknown and the last few only wait for their backoff.
        return delivery_rate(sandbox, count, lambda: site.start("drain"), 0.9 if faults else 1)


def spread(destinations, count):
    import ledger
    from ledger.models import Destination

    first = Destination.objects.get()
    for number in range(destinations):
        copy = Destination.objects.create(name=f"d{number}", kind=first.kind, settings=first.settings)
        ledger.enqueue(copy.name, list(orders(-(-count // destinations))))


def run(rig):
    heading(f"One drain on SQLite, with {IN_FLIGHT} calls in flight")
    count = rig.size(60_000, 2000)
    pairs = [(drain_rate(rig, count), bare_rate(rig, count, 1)) for _ in range(3)]
    clean = statistics.median(ours for ours, _ in pairs)
    report("Bare boto3, one process", f"{statistics.median(bare for _, bare in pairs):,.0f}/s")
    report("Clean", f"{clean:,.0f}/s", statistics.median(ours / bare for ours, bare in pairs), "bare boto3", TARGET)
    ours, bare = drain_rate(rig, count, tls=True), bare_rate(rig, count, 1, tls=True)
    report("Bare boto3 over TLS", f"{bare:,.0f}/s")
    report("Clean over TLS", f"{ours:,.0f}/s", ours / bare, "bare boto3", TARGET)
    history = rig.size(1_000_000)
    for name, target, size, options in (
        (f"With {history:,} records of history", 0.8, count, {"history": history}),
        ("With 5% of calls and of entries failing", 0.7, count, {"faults": 0.05}),
        ("FIFO, 1,000 groups", 0.5, count, {"fifo": True}),
        ("FIFO, one group", None, rig.size(150), {"fifo": True, "groups": 1}),
        ("200 destinations", 0.8, count, {"destinations": 200}),
        ("100 KB payloads", None, rig.size(2000, 1000), {"size": 100_000}),
    ):
        rate = drain_rate(rig, size, **options)
        report(name, f"{rate:,.0f}/s", rate / clean, "clean", target)
