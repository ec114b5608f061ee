"""Ordinary `celery` commands, with the options that people are used to typing."""

import signal
import time

from tests.support.installation import Installation
from tests.support.ledger import orders


def test_workers_share_a_rate_and_stop_cleanly_whatever_their_options(tmp_path, database_url, redis, sandbox):
    rate = 100
    with Installation(tmp_path, database_url, redis.url()) as installation:
        installation.run("migrate")
        installation.add_destination("orders", "sqs", **sandbox.settings("sqs", "orders"), rate=rate)
        installation.submit("orders", orders(10_000))
        sandbox.latency(0.3)
        workers = [installation.worker("--pool", "prefork", "-B"), installation.worker("--pool", "solo", "-c", "2")]
        for worker in workers:
            worker.wait_until(lambda worker=worker: "concurrency: 20 (thread)" in worker.log)
        installation.wait_until(sandbox.accepted)
        began, before = time.monotonic(), len(sandbox.accepted())
        installation.wait_until(lambda: len(sandbox.accepted()) > before + 4 * rate)
        assert len(sandbox.accepted()) - before < rate * (time.monotonic() - began + 2)
        for worker in workers:
            worker.send_signal(signal.SIGTERM)
        assert [worker.wait(60) for worker in workers] == [0, 0], installation.logs
        assert set(installation.states("orders").values()) <= {"succeeded", "pending", "retrying"}
        assert "Traceback" not in installation.logs
        installation.run("verify")
