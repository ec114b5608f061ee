"""Moves a queue's messages with boto3 alone, and keeps nothing: `python -m benchmarks.peers.relay QUEUE_URL`."""

import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.peers.sqs import client, send_batch

THREADS = 48  # As many calls as BatchOps has in flight for sending and receiving.
ASKED = {"MaxNumberOfMessages": 10, "MessageSystemAttributeNames": ["All"], "MessageAttributeNames": ["All"]}


def relay(url):
    while messages := client().receive_message(QueueUrl=url, **ASKED).get("Messages"):
        sent = send_batch(enumerate(message["Body"] for message in messages))["Successful"]
        handles = [{"Id": each["Id"], "ReceiptHandle": messages[int(each["Id"])]["ReceiptHandle"]} for each in sent]
        client().delete_message_batch(QueueUrl=url, Entries=handles)


if __name__ == "__main__":
    client()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(relay, [sys.argv[1]] * THREADS))
