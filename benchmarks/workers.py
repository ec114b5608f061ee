"""Delivery by real workers on PostgreSQL and Redis, beside other ways of doing the job."""

from benchmarks.rig import delivery_rate, heading, inside, orders, report

CELERY = ("-A", "benchmarks.peers.tasks", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat")
POOLS = ([("-P", "threads", "-c", "16")] * 2, [("-P", "threads", "-c", "32")] * 2, [("-P", "prefork", "-c", "16")])
# For each: how many records, what queues them, the module that runs a worker, and the sets of workers to try.
PEERS = {
    "Celery, a task a record, django-celery-results": (
        3000,
        "benchmarks.peers.tasks:fill_records",
        "celery",
        [[(*CELERY, *pool) for pool in pools] for pools in POOLS],
    ),
    "PgQueuer, a job a record": (
        10_000,
        "benchmarks.peers.queuer:fill",
        "benchmarks.peers.queuer",
        [[("25",)] * 2, [("200",)] * 2],
    ),
    "Celery, a task a batch, Django ORM": (
        20_000,
        "benchmarks.peers.tasks:fill_batches",
        "celery",
        [[(*CELERY, *pool) for pool in pools] for pools in POOLS],
    ),
}


def peer_site(rig, sandbox):
    target = sandbox.settings()
    return rig.bare_installation(
        "PostgreSQL",
        redis=True,
        DJANGO_SETTINGS_MODULE="benchmarks.peers.settings",
        PEER_QUEUE_URL=target["queue_url"],
        PEER_ENDPOINT_URL=target["endpoint_url"],
    )


def peer_rate(rig, count, fill, module, workers):
    with rig.sandbox() as sandbox, peer_site(rig, sandbox) as site:
        if fill:
            inside(site, fill, count)
        return delivery_rate(sandbox, count, lambda: [site.start(*words, module=module) for words in workers])


def bare_rate(rig, count, processes):
    return peer_rate(rig, count, None, "benchmarks.peers.sqs", [(str(count // processes),)] * processes)


def our_rate(rig, count):
    with rig.sandbox() as sandbox, rig.installation("PostgreSQL", redis=True) as site:
        site.add_destination("orders", "sqs", **sandbox.settings())
        site.submit("orders", orders(count))
        return delivery_rate(sandbox, count, lambda: (site.worker(), site.worker(), site.beat()))


def run(rig):
    heading("Delivery by workers on PostgreSQL and Redis")
    best = 0
    for name, (count, fill, module, choices) in PEERS.items():
        rate = max(peer_rate(rig, rig.size(count), fill, module, workers) for workers in choices)
        report(name, f"{rate:,.0f}/s")
        best = max(best, rate)
    bare = bare_rate(rig, rig.size(150_000), 2)
    report("Bare boto3, two processes, no outcomes kept", f"{bare:,.0f}/s")
    ours = our_rate(rig, rig.size(150_000))
    report("BatchOps, two workers", f"{ours:,.0f}/s", ours / best, "the best that keeps outcomes", 5)
    report("", "", ours / bare, "bare boto3")
