"""How long one record takes from `enqueue` to the provider, when the workers are idle."""

import random
import statistics
import time

from benchmarks.rig import STORES, heading, inside, orders, report
from ledger.sandbox import Sandbox

ALLOWED = 0.05 + 0.25  # The default `linger`, and the target.


def measure(url, count):
    import ledger

    sandbox, draw, times = Sandbox.at(url), random.Random(1), []
    for sent, line in enumerate(orders(count + 1), 1):
        time.sleep(draw.uniform(0.3, 0.6))
        began = time.perf_counter()
        ledger.enqueue("orders", [line])
        while sandbox.stats()["accepted"] < sent:
            time.sleep(0.005)
        times.append(time.perf_counter() - began)
    return times[1:]  # The first waits for the worker to start.


def run(rig):
    heading("From enqueue to accepted")
    count = rig.size(20, 5)
    for store in STORES:
        scaled_out = store == "PostgreSQL"
        with rig.sandbox() as sandbox, rig.installation(store, redis=scaled_out) as site:
            site.add_destination("orders", "sqs", **sandbox.settings())
            site.up()
            times = inside(site, "benchmarks.latency:measure", sandbox.url, count)
        for name, took in (("median", statistics.median(times)), (f"slowest of {count}", max(times))):
            report(f"{store}, {name}", f"{took * 1000:.0f} ms", took / ALLOWED, "linger + 250 ms", "at most 1")
