"""PgQueuer with a job for each record: `python -m benchmarks.peers.queuer BATCH_SIZE` is a worker."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from benchmarks.peers import sqs
from benchmarks.rig import orders


async def connect():
    return Queries(AsyncpgDriver(await asyncpg.connect(os.environ["DATABASE_URL"])))


def fill(count):
    async def run():
        queries = await connect()
        await queries.install()
        await queries.enqueue(["send"] * count, [line.encode() for line in orders(count)], [0] * count)

    uvloop.run(run())


async def work(batch_size):
    manager, pool = QueueManager(await connect()), ThreadPoolExecutor(32)
    sqs.client()

    @manager.entrypoint("send")
    async def send(job):
        await asyncio.get_running_loop().run_in_executor(pool, sqs.send_one, job.payload.decode())

    await manager.run(batch_size=batch_size, max_concurrent_tasks=4 * batch_size)


if __name__ == "__main__":
    uvloop.run(work(int(sys.argv[1])))
