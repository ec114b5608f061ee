"""One `drain` on SQLite into a real OpenSearch, beside opensearch-py's `parallel_bulk`."""

import json
import random
import statistics
import string
import subprocess
import sys
from collections.abc import Callable
from contextlib import contextmanager
from itertools import accumulate, product
from typing import NamedTuple

from benchmarks.rig import delivery_rate, heading, orders, report
from tests.support.servers import OpenSearch

INDEX = "orders"
PEER_SETTINGS = list(product((2, 4, 8), (500, 2000, 4000)))  # Threads, and documents a call.
PEER_DEFAULTS = (4, 500)


def products(count):
    """About 1 KB each, mostly text whose words are as unevenly common as a language's."""
    draw = random.Random(1)
    vocabulary = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def words(length):
        return draw.choices(vocabulary, cum_weights=weights, k=length)

    for number in range(count):
        text = {"title": " ".join(words(6)), "description": " ".join(words(120)), "tags": words(4)}
        yield json.dumps({"id": f"evt-{number}", "sku": f"P{number}", "price": draw.randrange(10**5) / 100, **text})


class Load(NamedTuple):
    label: str
    records: Callable
    key: str
    fields: dict


LOADS = (
    Load("Orders", orders, "order", {"order": "keyword", "account": "keyword", "total": "double", "note": "text"}),
    Load(
        "Products",
        products,
        "sku",
        {"sku": "keyword", "price": "double", "title": "text", "description": "text", "tags": "keyword"},
    ),
)


class Index:
    """Counts its writes as the sandbox does, for `delivery_rate`."""

    def __init__(self, server):
        self.server = server

    def stats(self):
        totals = self.server.ask("GET", f"{INDEX}/_stats/indexing")["_all"]["primaries"]
        return {"accepted": totals["indexing"]["index_total"]}


@contextmanager
def new_index(server, load):
    fields = {name: {"type": kind} for name, kind in ({"id": "keyword"} | load.fields).items()}
    server.ask("PUT", INDEX, {"settings": {"number_of_replicas": 0}, "mappings": {"properties": fields}})
    yield Index(server)
    server.ask("DELETE", INDEX)


def compare(rig, server, load, count):
    lines, path = list(load.records(count)), rig.folder / "records.jsonl"
    path.write_text("\n".join(lines))

    def our_rate(**settings):
        with new_index(server, load) as index, rig.installation("SQLite") as site:
            site.add_destination("orders", "opensearch", url=server.url, index=INDEX, **settings)
            site.submit("orders", lines)
            return delivery_rate(index, count, lambda: site.start("drain"))

    def peer_rate(setting):
        arguments, started = [server.url, INDEX, path, *map(str, setting)], []
        command = [sys.executable, "-m", "benchmarks.peers.search", *arguments]
        with new_index(server, load) as index:
            rate = delivery_rate(index, count, lambda: started.append(subprocess.Popen(command)))
            started[0].wait()
        return rate

    peer_rate(PEER_SETTINGS[0])  # Java compiles its hot paths.
    our_rate()
    tried = {setting: peer_rate(setting) for setting in PEER_SETTINGS}
    threads, chunk = best = max(tried, key=tried.get)
    pairs = [(our_rate(), peer_rate(best)) for _ in range(5)]
    keyed = our_rate(key_field=load.key)
    ours, peer = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    untuned = tried[PEER_DEFAULTS]
    report(f"{load.label}: parallel_bulk at its defaults", f"{untuned:,.0f}/s", untuned / peer, "parallel_bulk")
    report(f"{load.label}: parallel_bulk, {threads} threads, {chunk:,} a call", f"{peer:,.0f}/s")
    report(f"{load.label}: by event ID", f"{ours:,.0f}/s", ratio, "parallel_bulk", 0.8)
    report(f"{load.label}: by key_field, in order", f"{keyed:,.0f}/s", keyed / peer, "parallel_bulk")


def run(rig):
    heading("One drain on SQLite into OpenSearch")
    if not OpenSearch.home():
        print("Skipped: there is no java, or nothing at OPENSEARCH_HOME.")
        return
    with OpenSearch(quick=False, heap="1g") as server:
        for load in LOADS:
            compare(rig, server, load, rig.size(200_000, 10_000))
