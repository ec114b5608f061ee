"""`batchops up`, through real processes."""

import os
import signal
import socket
from urllib.error import HTTPError

import pytest

from tests.support.installation import Installation
from tests.support.processes import free_port, still_running
from tests.support.visitor import Visitor
from tests.support.waiting import wait_until

RECORDS = [{"id": f"order-{number}"} for number in range(40)]
ALL_SUCCEEDED = {record["id"]: "succeeded" for record in RECORDS}


@pytest.fixture
def scaled_out(tmp_path, postgres, redis):
    with Installation(tmp_path / "scaled-out", postgres.new_database(), redis.url()) as installation:
        yield installation


def child(up, word):
    return next(pid for pid, command in up.descendants().items() if word in command)


def submit_slowly(installation, sandbox):
    """Returns once the sandbox has every record, and has not yet replied."""
    sandbox.rule("slow", delay=2)
    installation.add_destination("orders", "sqs", **sandbox.settings())
    installation.submit("orders", RECORDS)
    wait_until(lambda: len(sandbox.accepted()) == len(RECORDS), explain=lambda: installation.logs)


@pytest.mark.slow
def test_the_first_run_gives_a_working_log_in_and_private_files_and_the_second_keeps_them(installation):
    first = installation.up()

    assert f"running at {first.url}/" in first.log
    assert Visitor(first.url).log_in("admin", first.passwords["admin"])
    files = [installation.home, *installation.home.rglob("*")]
    assert [path.name for path in files if path.stat().st_mode & 0o077] == []
    assert first.stop() == 0
    assert {path.name for path in installation.folder.iterdir()} == {"home", "1.log"}
    assert "warning" not in first.log.lower()

    second = installation.up()

    assert second.passwords == {}
    assert Visitor(second.url).log_in("admin", first.passwords["admin"])


@pytest.mark.slow
@pytest.mark.once
def test_a_user_logs_in_with_a_browser_and_is_logged_out_once_disabled(site, page):
    site.log_in(page, "viewer")
    assert page.url == f"{site.url}/"

    site.installation.run("user", "disable", "viewer")

    page.goto(site.url)
    assert page.url.startswith(f"{site.url}/login/")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_stop_in_mid_send_leaves_no_unknowns(installation, sandbox, number):
    installation.migrate()
    up = installation.up()
    submit_slowly(installation, sandbox)
    children = up.descendants()

    up.signal_group(number)

    assert up.wait() == 0, up.log
    assert not still_running(children)
    assert installation.states("orders") == ALL_SUCCEEDED
    assert len(sandbox.accepted()) == len(RECORDS)


@pytest.mark.slow
@pytest.mark.once
def test_the_children_of_a_killed_up_finish_their_calls_and_end(installation, sandbox):
    installation.migrate()
    up = installation.up()
    submit_slowly(installation, sandbox)
    children = up.descendants()

    up.stop(signal.SIGKILL)

    wait_until(lambda: not still_running(children))
    assert installation.states("orders") == ALL_SUCCEEDED


@pytest.mark.slow
@pytest.mark.once
def test_killed_children_are_reported_and_replaced(installation, sandbox):
    installation.migrate()
    up = installation.up()
    before = up.descendants()

    os.kill(child(up, "batchops.embedded"), signal.SIGKILL)
    os.kill(child(up, "gunicorn"), signal.SIGKILL)

    up.wait_until(lambda: "The worker was killed by signal 9" in up.log and "The web server was killed" in up.log)
    installation.add_destination("orders", "sqs", **sandbox.settings())
    installation.submit("orders", RECORDS)
    up.wait_until(lambda: len(sandbox.accepted()) == len(RECORDS))
    assert Visitor(up.url).log_in("admin", up.passwords["admin"])
    assert not still_running(before)


@pytest.mark.once
@pytest.mark.parametrize("allowed", ["", "ledger.example.com"])
def test_open_to_other_machines_it_answers_to_any_name_unless_names_are_given(installation, allowed):
    installation.environment["BATCHOPS_ALLOWED_HOSTS"] = allowed
    installation.migrate()
    up = installation.up(host="0.0.0.0")

    assert "Other machines can reach it" in up.log
    assert "password" in Visitor(up.url, Host="ledger.example.com").open("/login/")
    if allowed:
        with pytest.raises(HTTPError, match="400"):
            Visitor(up.url, Host="other.example.com").open("/login/")


@pytest.mark.once
def test_a_port_in_use_is_refused_before_a_password_is_spent(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = installation.run("up", "--bind", f"127.0.0.1:{taken.getsockname()[1]}", check=False)

    assert result.returncode == 1
    assert "Address already in use. Choose another address with --bind." in result.stderr
    assert result.stdout == ""


@pytest.mark.once
def test_a_redis_that_is_not_running_is_a_sentence(installation):
    url = f"redis://127.0.0.1:{free_port()}"

    result = installation.run("up", "--bind", "127.0.0.1:0", check=False, REDIS_URL=url)

    assert result.returncode == 1
    assert "Cannot use the Redis server at REDIS_URL" in result.stderr


@pytest.mark.slow
def test_on_postgresql_and_redis_it_runs_celery_and_stops_without_unknowns(scaled_out, sandbox):
    up = scaled_out.up()
    submit_slowly(scaled_out, sandbox)

    assert "PostgreSQL database" in up.log
    assert child(up, "batchops worker") != child(up, "batchops beat")
    assert up.stop() == 0, up.log
    assert scaled_out.states("orders") == ALL_SUCCEEDED


@pytest.mark.slow
def test_ordinary_celery_workers_and_beat_deliver_and_retry_each_record_once(scaled_out, sandbox):
    scaled_out.migrate()
    processes = [scaled_out.worker(), scaled_out.worker(), scaled_out.beat()]
    sandbox.rule("retryable", "order-7", times=2)
    scaled_out.add_destination("orders", "sqs", backoff=0.05, **sandbox.settings())

    scaled_out.submit("orders", RECORDS)

    scaled_out.wait_until(lambda: len(sandbox.accepted()) >= len(RECORDS))
    for process in processes:
        process.send_signal(signal.SIGTERM)
    assert [process.wait() for process in processes] == [0, 0, 0], scaled_out.logs
    assert scaled_out.states("orders") == ALL_SUCCEEDED
    assert len(sandbox.accepted()) == len(RECORDS)
    assert sandbox.stats()["entries"] == len(RECORDS) + 2
    scaled_out.run("verify")


@pytest.mark.slow
def test_a_worker_without_beat_delivers_and_counts_as_running(scaled_out, sandbox):
    scaled_out.migrate()
    scaled_out.worker()
    scaled_out.add_destination("orders", "sqs", **sandbox.settings())

    scaled_out.submit("orders", RECORDS, "--wait")

    assert scaled_out.states("orders") == ALL_SUCCEEDED
    assert "Workers are running" in scaled_out.run("restored", "--yes", check=False).stderr
