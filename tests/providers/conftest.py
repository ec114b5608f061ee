import os
import socket
import tomllib
from contextlib import ExitStack
from pathlib import Path

import botocore.loaders
import pytest

from ledger import providers
from tests.support.certificates import Authority
from tests.support.wire import Wire

EXAMPLE = Path(__file__).parents[2] / "docs/examples/batchops-warehouse"
LOADER = botocore.loaders.create_loader()


@pytest.fixture(autouse=True)
def shared_models(monkeypatch):
    """Reading a service's model for each new client would take most of these tests' time."""
    monkeypatch.setattr("botocore.session.create_loader", lambda *_: LOADER)
    paths = list(LOADER.search_paths)
    yield
    LOADER.search_paths[:] = paths


@pytest.fixture
def example_installed(tmp_path, monkeypatch):
    """Lays the example out as an installer does, with the entry points that its pyproject.toml declares."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    info = tmp_path / "batchops_warehouse-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {value}" for name, value in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    (tmp_path / "batchops_warehouse.py").write_text((EXAMPLE / "batchops_warehouse.py").read_text())
    monkeypatch.syspath_prepend(tmp_path)
    providers.kinds.cache_clear()
    yield
    providers.kinds.cache_clear()


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def wire(authority, monkeypatch):
    """`wire(tls=False)` starts a `Wire` whose certificates are trusted. No name but this machine's can be looked up."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("AWS_ENDPOINT")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(authority.path))
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
    with ExitStack() as servers:
        yield lambda tls=False: servers.enter_context(Wire(authority, tls))


@pytest.fixture
def proxy(wire, monkeypatch):
    """The proxy of every HTTPS request to AWS, which therefore ends there."""
    server = wire()
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    return server
