"""A real installation, driven from outside as its operator would."""

import atexit
import json
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import psycopg

from tests.support.environment import isolated
from tests.support.processes import Process, free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


class Installation:
    """BatchOps with its data and logs under `folder`. As a context manager, it ends the processes that it started."""

    def __init__(self, folder, database_url="", redis_url="", **environment):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"
        self.environment = isolated(self.home) | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
        self.environment |= {"DATABASE_URL": database_url, "REDIS_URL": redis_url, **environment}
        self.program = [sys.executable, "-m", "batchops"]
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        for process in self.processes:
            process.kill()

    @property
    def logs(self):
        return "\n".join(f"--- {' '.join(process.command)}\n{process.log}" for process in self.processes)

    def wait_until(self, condition, timeout=60):
        return wait_until(condition, timeout, every=0.2, explain=lambda: self.logs)

    def migrate(self, code=""):
        """Gives a new installation a migrated store in which `code` has run: a copy of one that is made only once."""
        server, _, name = self.environment["DATABASE_URL"].rpartition("/")
        template = _template(server, code)
        if server:
            _execute(server, f"DROP DATABASE {name}", f"CREATE DATABASE {name} TEMPLATE {template.name}")
        else:
            shutil.copytree(template / "home", self.home, dirs_exist_ok=True)

    # Commands that end

    def run(self, *arguments, input="", check=True, timeout=120, **environment):
        """Runs `batchops ARGUMENTS`. Unless `check` is false, it must exit with 0."""
        result = subprocess.run(
            [*self.program, *map(str, arguments)],
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            env=self.environment | environment,
            cwd=self.folder,
        )
        if check and result.returncode:
            raise RuntimeError(f"batchops {arguments} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result

    def python(self, code):
        """Runs code inside the installation, with Django set up, and returns what it printed."""
        return self.run("shell", "--no-imports", "--command", code).stdout

    def add_destination(self, name, kind, **settings):
        self.run("destination", "add", name, kind, *(f"{key}={value}" for key, value in settings.items()))

    def submit(self, name, records, *options, check=True):
        """Submits dicts, or lines of text, as a JSONL file."""
        path = self.folder / f"{name}.jsonl"
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f"{item if isinstance(item, str) else json.dumps(item)}\n" for item in records)
        return self.run("submit", name, path, *options, check=check)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def export(self, name):
        return [json.loads(line) for line in self.run("export", name).stdout.split("\n") if line]

    def states(self, name):
        """Each record's state by its event ID."""
        return {record["event_id"]: record["state"] for record in self.export(name)}

    # Processes that go on

    def start(self, *arguments, module=None):
        """Starts `batchops ARGUMENTS`, or `python -m MODULE ARGUMENTS`."""
        program = [sys.executable, "-m", module] if module else self.program
        log = self.folder / f"{len(self.processes) + 1}.log"
        process = Process([*program, *arguments], log, env=self.environment, cwd=self.folder)
        self.processes.append(process)
        return process

    def up(self, command="up", host="127.0.0.1"):
        """Starts `up` or `demo` and waits until it serves. The process gains `url`, and the `passwords` it printed."""
        port = free_port()
        process = self.start(command, "--bind", f"{host}:{port}")
        process.wait_until(lambda: "is running at" in process.log, timeout=120)
        process.url = f"http://127.0.0.1:{port}"
        process.passwords = dict(re.findall(r"user: (\S+) +password: (\S+)", process.log))
        return process

    def worker(self, *options):
        name = f"worker{len(self.processes) + 1}@%h"
        return self.start("-A", "batchops", "worker", "--hostname", name, *options, module="celery")

    def beat(self, *options):
        return self.start("-A", "batchops", "beat", *options, module="celery")


@cache
def _template(server, code):
    """The folder of a migrated installation. On a PostgreSQL `server`, its database has the folder's name."""
    folder = Path(tempfile.mkdtemp(prefix="batchops_template_"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if server:
        _execute(server, f"CREATE DATABASE {folder.name}")
    migrate = "from django.core.management import call_command; call_command('migrate')"
    Installation(folder, server and f"{server}/{folder.name}").python(f"{migrate}\n{code}")
    return folder


def _execute(server, *statements):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)
