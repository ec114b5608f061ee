"""opensearch-py, which keeps no ledger: `python -m benchmarks.peers.search URL INDEX FILE THREADS CHUNK`."""

import json
import sys
from collections import deque
from pathlib import Path

from opensearchpy import OpenSearch
from opensearchpy.helpers import parallel_bulk

if __name__ == "__main__":
    url, index, path, threads, chunk = sys.argv[1:]
    client = OpenSearch(url, pool_maxsize=int(threads), timeout=60)
    with Path(path).open() as lines:
        actions = ({"_id": json.loads(line)["id"], "_source": line.rstrip()} for line in lines)
        deque(parallel_bulk(client, actions, int(threads), int(chunk), index=index), maxlen=0)
