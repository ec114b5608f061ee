import tomllib
from pathlib import Path

import botocore.loaders
import pytest

from ledger import providers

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
