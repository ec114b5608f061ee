"""Every peer's boto3 client, and the peer that is only that: `python -m benchmarks.peers.sqs COUNT THREADS`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import boto3
from botocore.config import Config

from benchmarks.rig import orders

QUEUE_URL = os.environ.get("PEER_QUEUE_URL", "")


@cache
def client():
    config = Config(max_pool_connections=128, retries={"total_max_attempts": 1})
    return boto3.Session().client("sqs", endpoint_url=os.environ["PEER_ENDPOINT_URL"], config=config)


def send_one(body):
    return client().send_message(QueueUrl=QUEUE_URL, MessageBody=body)["MessageId"]


def send_batch(bodies):
    entries = [{"Id": str(key), "MessageBody": body} for key, body in bodies]
    return client().send_message_batch(QueueUrl=QUEUE_URL, Entries=entries)


if __name__ == "__main__":
    lines = list(enumerate(orders(int(sys.argv[1]))))
    client()
    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        list(pool.map(send_batch, (lines[first : first + 10] for first in range(0, len(lines), 10))))
