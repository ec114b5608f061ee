"""`batchops demo`, through real processes."""

import json
import shutil

import pytest

from ledger.roles import ROLES
from tests.support.installation import Installation
from tests.support.processes import free_port
from tests.support.visitor import Visitor


@pytest.fixture
def real(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation


@pytest.mark.slow
def test_the_demo_lives_apart_from_the_real_installation_and_can_be_run_again(real, sandbox):
    nothing_there = f"127.0.0.1:{free_port()}"
    real.environment |= {
        "DATABASE_URL": f"postgresql://{nothing_there}/ledger",
        "REDIS_URL": f"redis://{nothing_there}",
        "AWS_PROFILE": "production",
        "AWS_ENDPOINT_URL": sandbox.url,
    }
    inside = {"BATCHOPS_HOME": str(real.home / "demo"), "DATABASE_URL": "", "REDIS_URL": ""}

    def succeeded():
        lines = real.run("export", "orders", "--state", "succeeded", **inside).stdout.splitlines()
        return {json.loads(line)["event_id"] for line in lines}

    first = real.up("demo")

    assert all(Visitor(first.url).log_in(role, first.passwords[role]) for role in ROLES)
    at_first = succeeded()
    real.wait_until(lambda: succeeded() > at_first)
    assert "already running" in real.run("demo", "--bind", "127.0.0.1:0", check=False).stderr
    assert first.stop() == 0, first.log
    assert "Traceback" not in first.log
    real.run("verify", **inside)
    assert [path.name for path in real.home.iterdir()] == ["demo"]
    assert sandbox.stats()["calls"] == 0

    second = real.up("demo")

    assert second.passwords["admin"] != first.passwords["admin"]
    assert Visitor(second.url).log_in("admin", second.passwords["admin"])


def test_a_real_store_in_the_demos_folder_is_left_alone(real):
    inside = {"BATCHOPS_HOME": str(real.home / "demo")}
    with Installation(real.folder / "other") as other:
        other.migrate()
        shutil.copytree(other.home, real.home / "demo")

    result = real.run("demo", "--bind", "127.0.0.1:0", check=False)

    assert result.returncode == 1
    assert "a store that the demo did not make" in result.stderr
    real.run("verify", **inside)
