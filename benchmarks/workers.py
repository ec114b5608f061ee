"""Delivery by real workers on PostgreSQL and Redis, beside other ways of doing the job."""

from benchmarks.rig import delivery_rate, heading, inside, orders, report

CELERY = ("-A", "benchmarks.peers.tasks", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat")
POOLS = ([("-P", "threads", "-c", "16")] * 2, [("-P", "threads", "-c", "32")] * 2, [("-P", "prefork", "-c", "16")])
BATCHED = "Celery, a task a batch, Django ORM"
IN_FLIGHT = 64  # Calls, over all processes, for BatchOps and for bare boto3 alike.
# For each: how many records, what queues them, the module that runs a worker, and the sets of workers to try.
PEERS = {
    "Celery, a task a record, django-celery-results": (
        1500,
        "benchmarks.peers.tasks:fill_records",
        "celery",
        [[(*CELERY, *pool) for pool in pools] for pools in POOLS],
    ),
    "PgQueuer, a job a record": (
        6000,
        "benchmarks.peers.queuer:fill",
        "benchmarks.peers.queuer",
        [[("25",)] * 2, [("200",)] * 2],
    ),
    BATCHED: (
        15_000,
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


def peer_rate(rig, count, fill, module, workers, tls=False):
    with rig.sandbox(tls) as sandbox, peer_site(rig, sandbox) as site:
        if fill:
            inside(site, fill, count)
        return delivery_rate(sandbox, count, lambda: [site.start(*words, module=module) for words in workers])


def bare_rate(rig, count, processes, tls=False):
    workers = [(count // processes, IN_FLIGHT // processes)] * processes
    return peer_rate(rig, count // processes * processes, None, "benchmarks.peers.sqs", workers, tls)


def our_rate(rig, count, tls, concurrency=IN_FLIGHT // 2):
    with rig.sandbox(tls) as sandbox, rig.installation("PostgreSQL", redis=True) as site:
        site.add_destination("orders", "sqs", **sandbox.settings(), concurrency=concurrency)
        site.submit("orders", orders(count))
        return delivery_rate(sandbox, count, lambda: (site.worker(), site.worker(), site.beat()))


def compare(rig, batched, tls=False):
    count = rig.size(100_000, 2000)
    bare, ours = bare_rate(rig, count, 2, tls), our_rate(rig, count, tls)
    report("Bare boto3, two processes, no outcomes kept", f"{bare:,.0f}/s")
    report("BatchOps, two workers", f"{ours:,.0f}/s", ours / batched, "Celery, a task a batch", "6; aim for 8")
    report("", "", ours / bare, "bare boto3")
    wider = our_rate(rig, count, tls, IN_FLIGHT)
    report(
        f"BatchOps, two workers, concurrency={IN_FLIGHT}", f"{wider:,.0f}/s", wider / batched, "Celery, a task a batch"
    )


def run(rig):
    heading("Delivery by workers on PostgreSQL and Redis")
    best = {}
    for name, (count, fill, module, choices) in PEERS.items():
        best[name] = max((peer_rate(rig, rig.size(count, 500), fill, module, each), each) for each in choices)
        report(name, f"{best[name][0]:,.0f}/s")
    rate, workers = best[BATCHED]
    compare(rig, rate)

    heading("The same over TLS")
    count, fill, module, _ = PEERS[BATCHED]
    rate = peer_rate(rig, rig.size(count, 500), fill, module, workers, tls=True)
    report(BATCHED, f"{rate:,.0f}/s")
    compare(rig, rate, tls=True)
