"""Runs the sandbox as a process, and prints its URL."""

import argparse
import asyncio
import signal
import sys

from ledger.sandbox.server import Server
from ledger.sandbox.world import World


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ledger.sandbox", description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0, help="seconds before each reply")
    parser.add_argument("--seed", type=int, default=0, help="for random faults")
    parser.add_argument("--child", action="store_true", help="stop when standard input closes")
    options = parser.parse_args()
    server, loop = Server(World(options.latency, options.seed)), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, server.stopping.set)
    loop.add_signal_handler(signal.SIGINT, server.stopping.set)
    if options.child:
        loop.add_reader(sys.stdin, server.stopping.set)
    print(await server.start(options.port), flush=True)
    await server.run()


asyncio.run(main())
