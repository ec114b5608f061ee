import json
import sys

import pytest
from django.core.management import CommandError, call_command

from ledger.destinations import manage
from ledger.management.commands import submit as command
from ledger.models import Record
from ledger.roles import SYSTEM
from ledger.text import CONTROLS

ESCAPES = "\x1b]0;title\x07\x9b2J"


@pytest.fixture
def run(tmp_path):
    def run(text, *options, verb="submit"):
        (path := tmp_path / "orders").write_text(text, "utf-8")
        call_command(verb, "orders", path, *options)

    return run


@pytest.mark.parametrize(("verb", "options"), [("submit", []), ("submit", ["--dry-run"]), ("correct", ["--dry-run"])])
def test_nothing_in_a_file_can_drive_the_terminal(destination, run, capsys, verb, options):
    destination()
    with pytest.raises(CommandError) as refusal:
        run(f"Title {ESCAPES}\nid,n\na{ESCAPES},1\na{ESCAPES},2\n", *options, verb=verb)
    said = "".join(capsys.readouterr()) + str(refusal.value)
    assert (said.count("]0;title") >= 2, CONTROLS.search(said)) == (True, None)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_is_exact_unless_it_goes_to_a_terminal(destination, submit, capsys, monkeypatch, form):
    submit(destination(), [{"id": f"a{ESCAPES}"}])
    call_command("export", "orders", "--format", form)
    assert "\x9b2J" in capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    call_command("export", "orders", "--format", form)
    shown = capsys.readouterr().out
    assert ("2J" in shown, CONTROLS.search(shown)) == (True, None)


def test_a_dry_run_finds_repeats_across_steps(destination, run, capsys, monkeypatch):
    monkeypatch.setattr(command.take, "STEP_ROWS", 2)
    destination()
    with pytest.raises(CommandError, match="Rejected 1 row"):
        run("id,n\n1,a\n01,a\n1.0,a\n1,a\n01,b\n", "--dry-run")
    assert "5 rows read: 3 new, 1 duplicate, 1 rejected." in capsys.readouterr().out
    assert not Record.objects.exists()


def test_wait_ends_when_each_record_has_its_outcome(destination, run, sandbox, drain, capsys, monkeypatch):
    destination(linger=0)
    sandbox.rule("permanent", contains="XX")
    monkeypatch.setattr(command, "sleep", lambda seconds: drain())
    with pytest.raises(CommandError, match="1 record did not succeed"):
        run("id,country\na,DE\nb,XX\n", "--wait")
    printed = capsys.readouterr().out
    assert "Its records: 1 succeeded, 1 invalid." in printed
    assert "in need of correction: 1 new record." in printed


def test_wait_gives_up_without_a_worker(destination, run, monkeypatch):
    destination()
    monkeypatch.setattr(command, "WORKER_PATIENCE", 0)
    with pytest.raises(CommandError, match="No worker is running"):
        run("id\na\n", "--wait")
    assert Record.objects.get().state == "pending"


def test_wait_gives_up_on_a_paused_destination(destination, run):
    manage.pause(destination(), SYSTEM, "A test")
    with pytest.raises(CommandError, match="1 record cannot go yet: orders is paused"):
        run("id\na\n", "--wait")


def test_wait_gives_up_on_a_group_that_a_failure_holds_back(destination, run, drain, monkeypatch):
    monkeypatch.setattr(command, "sleep", lambda seconds: drain())
    destination(fifo=True, group_field="group", schema=json.dumps({"properties": {"n": {"type": "integer"}}}))
    with pytest.raises(CommandError, match="1 record cannot go yet: a failure holds back their group"):
        run("id,group,n\na,g,x\nb,g,1\n", "--wait")
