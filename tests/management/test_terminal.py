"""Commands on a terminal that has only ASCII."""

import io
import json
import sys

import pytest
from django.core.management import get_commands, load_command_class
from django.db import connection

from tests.support.visitor import Visitor

ASCII_OUTPUT = {"PYTHONIOENCODING": "ascii"}
C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
COMMANDS = {name: app for name, app in get_commands().items() if app in ("batchops", "ledger")}
RECORD = '{"id":"Łódź-1","note":"😀"}'


@pytest.fixture
def run(monkeypatch):
    """Runs a command as a command line does, in this process, and returns the bytes that it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
        command = load_command_class(COMMANDS[name], name)
        command.help += " …"
        try:
            command.run_from_argv(["batchops", name, *arguments])
        except SystemExit as end:
            assert end.code == 0
        return sys.stdout.buffer.getvalue()

    yield run
    connection.close()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_escapes_what_cannot_be_shown(run, name):
    assert rb"\u2026" in run(name, "--help")


def test_words_are_escaped_and_data_is_exact(transactional_db, run, destination, submit, drain, sandbox):
    sandbox.rule("permanent", message="Refusé")
    submit(destination(), [RECORD])
    drain()

    assert rb"Refus\xe9" in run("status")
    assert json.loads(run("status", "--json"))["causes"][0]["pattern"] == "Refusé"
    assert json.loads(run("export", "orders"))["payload"] == RECORD
    assert "Łódź-1".encode() in run("export", "orders", "--format", "csv")


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize("terminal", [ASCII_OUTPUT, C_LOCALE], ids=["ASCII output", "C locale"])
def test_a_whole_job(installation, sandbox, terminal):
    installation.migrate()
    installation.environment |= terminal
    installation.add_destination("orders", "sqs", **sandbox.settings())
    path = installation.folder / "März.jsonl"
    path.write_text(f"{RECORD}\n{RECORD.replace('note', 'other')}\n", "utf-8")

    results = [
        installation.run(*arguments, check=False)
        for arguments in (["--help"], ["help", "destination"], ["submit", "orders", path], ["drain"], ["export", "é"])
    ]

    assert [result.returncode for result in results] == [0, 0, 1, 0, 1]
    assert not [result.stderr for result in results if "Traceback" in result.stderr]
    assert r"\u0141\xf3d\u017a-1" in results[2].stderr
    assert [record["payload"] for record in installation.export("orders")] == sandbox.accepted() == [RECORD]
    installation.run("user", "add", "ana", "--role", "admin", "--password-stdin", input="contraseña-larga\n")
    assert Visitor(installation.up().url).log_in("ana", "contraseña-larga")


@pytest.mark.once
@pytest.mark.skipif(sys.platform == "darwin", reason="Arguments are always UTF-8 on macOS.")
def test_an_argument_that_the_locale_cannot_read_is_refused(installation):
    result = installation.run("destination", "set", "orders", "reference_field=numéro", check=False, **C_LOCALE)

    assert result.returncode == 1
    assert r"reference_field=num\xc3\xa9ro is not ascii text" in result.stderr
