from contextlib import suppress

from kombu import Connection, Exchange, Queue
from kombu.common import ignore_errors

from batchops.celery import configuration


def test_a_worker_can_let_go_of_a_lost_redis_while_it_holds_a_message(redis, settings, tmp_path, monkeypatch):
    """These are Celery's steps before it reconnects. An error in the last one ends the worker."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Kombu leaves a copy of the message there.
    settings.REDIS_URL = redis.url()
    connection = Connection(redis.url(), transport_options=configuration()["broker_transport_options"])
    queue = connection.SimpleQueue("batchops")
    queue.put("look")
    assert queue.get(timeout=60).payload == "look"
    connection.Consumer([Queue("control", Exchange("control", type="fanout"), auto_delete=True)]).consume()
    with suppress(TimeoutError):
        connection.drain_events(timeout=0.05)
    redis.stop()

    with suppress(Exception):
        connection.collect()
    ignore_errors(connection, connection.close)

    assert not connection.connected
