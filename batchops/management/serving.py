"""What `up` and `demo` share: the address, the processes, and what they print."""

import os
import socket
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address

from django.conf import settings
from django.db import connections

from batchops.supervisor import Child, Supervisor
from ledger.errors import Problem
from ledger.management import base


class Command(base.Command):
    needs_store = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--bind",
            metavar="HOST:PORT",
            type=address,
            default="127.0.0.1:8000",
            help="where to serve (default: %(default)s; 0.0.0.0:8000 lets other machines in)",
        )

    def show_log_ins(self, passwords: Mapping[str, str]) -> None:
        width = max(map(len, passwords))
        for name, password in passwords.items():
            self.say(f"  user: {name:{width}}  password: {password}")

    def serve(self, listener: socket.socket) -> None:
        """Runs the web server and the background work until a signal stops them."""
        host, port = listener.getsockname()[:2]
        bound = ip_address(host)
        if bound.is_unspecified:
            host = "127.0.0.1" if bound.version == 4 else "::1"
        url_host = f"[{host}]" if bound.version == 6 else host
        # ALLOWED_HOSTS: we cannot know the names by which other machines reach this one, so any passes unless
        # some were given.
        named = os.environ.get("BATCHOPS_ALLOWED_HOSTS", "")
        extra = url_host if bound.is_loopback or named or settings.BATCHOPS_URL else "*"
        os.environ["BATCHOPS_ALLOWED_HOSTS"] = f"{named},{extra}"
        # Celery's warning about root takes eight lines and recommends an option that we lack. `announce` has one line.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:You're running the worker with superuser privileges")

        def announce() -> None:
            if os.geteuid() == 0:
                self.say("It is running as root, which it does not need. An ordinary user is safer.")
            if not bound.is_loopback and not settings.BATCHOPS_URL.startswith("https:"):
                self.say("Other machines can reach it, over plain HTTP. On an untrusted network, use a TLS proxy.")
            self.say(
                f"BatchOps is running at {settings.BATCHOPS_URL or f'http://{url_host}:{port}'}/ (Ctrl-C stops it)"
            )

        connections.close_all()
        if failure := Supervisor(_children(listener), self.say).run(lambda: _serves(host, port), announce):
            raise Problem(failure)
        self.say("Stopped.")


def address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ArgumentTypeError("give a host and a port, such as 127.0.0.1:8000")
    return host.strip("[]") or "127.0.0.1", int(port)


def listen(host: str, port: int) -> socket.socket:
    """The web server's socket. This process holds it, so that nothing takes the port while gunicorn restarts."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded.
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise Problem(f"Cannot serve on {host}:{port}: {reason}. Choose another address with --bind.") from None


def own_url(listener: socket.socket) -> str:
    """Where this machine reaches the web server."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _children(listener: socket.socket) -> list[Child]:
    gunicorn = ["gunicorn", "--config", "python:batchops.gunicorn", "--bind", f"fd://{listener.fileno()}"]
    web = Child("web server", gunicorn, pass_fds=[listener.fileno()])
    if not settings.REDIS_URL:
        return [web, Child("worker", ["batchops.embedded"])]
    celery = ["celery", "--quiet", "-A", "batchops"]
    worker = [*celery, "worker", "--hostname", f"up{os.getpid()}@%h", "--without-gossip", "--without-heartbeat"]
    return [web, Child("worker", worker), Child("beat", [*celery, "beat"])]


def _serves(host: str, port: int) -> bool:
    try:
        with closing(HTTPConnection(host, port, timeout=1)) as connection:
            connection.request("GET", "/", headers={"Host": "localhost"})
            if connection.getresponse().status < 500:
                return True
    except (OSError, HTTPException):
        return False
    time.sleep(1)  # Each failed request logs a traceback, so ask less often.
    return False
