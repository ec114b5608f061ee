"""One `drain` that relays a source queue, beside bare boto3 receiving, sending and deleting."""

import resource
import statistics

from benchmarks.rig import delivery_rate, heading, orders, report
from benchmarks.workers import peer_site


def measure(sandbox, count, start):
    """Messages a second, and CPU seconds from the process's start to its end."""
    sandbox.put("inbox", *orders(count))
    started, before = [], cpu()
    rate = delivery_rate(sandbox, count, lambda: started.append(start()))
    if started[0].wait(120) or sandbox.remaining("inbox"):
        raise RuntimeError(f"The relay did not empty its queue:\n{started[0].log}")
    return rate, cpu() - before


def cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def bare(rig, count):
    with rig.sandbox() as sandbox, peer_site(rig, sandbox) as site:
        return measure(sandbox, count, lambda: site.start(sandbox.queue_url("inbox"), module="benchmarks.peers.relay"))


def ours(rig, count):
    with rig.sandbox() as sandbox, rig.installation("SQLite") as site:
        site.add_destination("orders", "sqs", **sandbox.settings())
        site.run("source", "add", "inbox", "orders", *map("=".join, sandbox.settings("sqs", "inbox").items()))
        return measure(sandbox, count, lambda: site.start("drain"))


def run(rig):
    heading("Relaying a source queue, by one drain on SQLite")
    count = rig.size(20_000, 2000)
    rounds = [(*bare(rig, count), *ours(rig, count)) for _ in range(3)]
    bare_rate, bare_cpu, our_rate, our_cpu = map(statistics.median, zip(*rounds, strict=True))
    report("Bare boto3: receive, send and delete", f"{bare_rate:,.0f}/s")
    report("BatchOps", f"{our_rate:,.0f}/s", our_rate / bare_rate, "bare boto3", 1.2)
    report("CPU a message, starting up included", f"{our_cpu / count * 1e6:,.0f} µs", our_cpu / bare_cpu, "bare boto3")
