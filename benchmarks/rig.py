"""What the benchmarks share: servers, installations, records, and ways to measure and report."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from ledger.sandbox import Sandbox
from tests.support.certificates import Authority
from tests.support.installation import Installation
from tests.support.servers import Postgres, Redis

LATENCY = 0.02
STORES = ("SQLite", "PostgreSQL")


def order(number, prefix="evt", groups=1000, size=250):
    fields = {
        "id": f"{prefix}-{number}",
        "order": f"{prefix}{number}",
        "account": f"a{number % groups}",
        "total": 10.25,
    }
    return json.dumps(fields | {"note": "x" * (size - len(json.dumps(fields)) - 12)})


def orders(count, prefix="evt", **options):
    return (order(number, prefix, **options) for number in range(count))


class Rig(ExitStack):
    """`scale` multiplies every size, so that a trial run is quick."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="batchops-bench-")))
        self._numbers = itertools.count()

    def size(self, count, least=100):
        return max(least, int(count * self.scale))

    @cached_property
    def postgres(self):
        return self.enter_context(Postgres(shared_buffers="2GB", max_wal_size="8GB", max_connections=200))

    @cached_property
    def redis(self):
        return self.enter_context(Redis())

    @cached_property
    def authority(self):
        return Authority(self.folder)

    @contextmanager
    def sandbox(self, tls=False):
        with Sandbox.process(LATENCY) as sandbox:
            if tls:
                sandbox.use_tls(self.authority.issue())
            yield sandbox

    def bare_installation(self, store, redis=False, **environment):
        database = self.postgres.new_database() if store == "PostgreSQL" else ""
        folder = self.folder / str(next(self._numbers))
        if redis:
            self.redis.flush()
        environment["AWS_CA_BUNDLE"] = str(self.authority.path)
        return Installation(folder, database, self.redis.url() if redis else "", **environment)

    def installation(self, store, redis=False, **environment):
        made = self.bare_installation(store, redis, **environment)
        made.migrate()
        return made


def inside(installation, function, *arguments):
    """Calls "module:function" in a process of the installation, with Django set up. Arguments and result are JSON."""
    code = (
        "import django, json, pkgutil, sys; django.setup();"
        "print(json.dumps(pkgutil.resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))))"
    )
    environment = {"DJANGO_SETTINGS_MODULE": "batchops.settings"} | installation.environment
    command = [sys.executable, "-c", code, function, json.dumps(arguments)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def delivery_rate(sandbox, count, start, share=1):
    """Records a second as the sandbox sees them, from the first tenth on, which leaves out starting up."""
    before = sandbox.stats()["accepted"]
    start()
    marks, last, moved_at = [], 0, time.monotonic()
    for goal in (count // 10, int(count * share)):
        while (seen := sandbox.stats()["accepted"] - before) < goal:
            if seen > last:
                last, moved_at = seen, time.monotonic()
            elif time.monotonic() - moved_at > 45:
                raise TimeoutError(f"Only {seen} of {count} records arrived.")
            time.sleep(0.02)
        marks.append((seen, time.monotonic()))
    return (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])


def seconds(action, repeat=1):
    """The median time that `action` takes."""
    times = []
    for _ in range(repeat):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def heading(title):
    print(f"\n## {title}\n", flush=True)


def report(what, figure, ratio=None, of="", target=None):
    compared = "" if ratio is None else f"{ratio:7.2f} × {of}"
    verdict = "" if target is None else f"  (target {target})"
    print(f"{what:<58}{figure:>16}  {compared}{verdict}", flush=True)
