import io
import json

import pytest
from django.core.management import CommandError, call_command

from ledger.models import Record, Revision

POLISH = "id,city\n1,Łódź\n".encode("cp1250")


@pytest.fixture
def run(tmp_path):
    def run(command, content, *options):
        (path := tmp_path / "orders.txt").write_bytes(content)
        file = ["--arrived", str(path), "--reason", "Seen"] if command == "settle" else [str(path)]
        call_command(command, "orders", *file, *options, stdout=(out := io.StringIO()), stderr=io.StringIO())
        return out.getvalue()

    return run


@pytest.mark.parametrize("command", ["submit", "correct", "settle"])
@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (POLISH, "Line 2 is not valid UTF-8.* --encoding"),
        (b'id\ttitle\n1\t"Shelf\n2\tBoard 36"\n', "line 2 .* --no-quotes"),
        (b'id\ttitle\n1\t"Blue" mug\n', "line 2 .* --no-quotes"),
    ],
)
def test_a_refusal_names_the_option_that_lifts_it(destination, run, command, content, advice):
    destination()
    with pytest.raises(CommandError, match=advice):
        run(command, content)
    run("submit", content, "--encoding", "cp1250", "--no-quotes")
    assert run(command, content, "--encoding", "cp1250", "--no-quotes")


def test_a_destination_names_the_encoding_of_its_files(destination, run):
    destination(encoding="windows-1250")
    assert "Read as CSV, Windows-1250." in run("submit", POLISH)
    assert Revision.objects.get().payload == '{"id":"1","city":"Łódź"}'


def test_one_line_with_no_header_is_refused(destination, run):
    destination()
    with pytest.raises(CommandError, match=r"no field named 'id'.* --id-field"):
        run("submit", b"A1,Mug,4.50\n")


@pytest.mark.parametrize(
    ("rule", "cell", "why"),
    [
        ({"format": "date"}, "01/02/2026", "day and month could be either way round"),
        ({"format": "date"}, "31/01/26", "year has only two digits"),
        ({"format": "date-time"}, "2026-01-31 09:30", "no time zone"),
        ({"type": "number"}, '"1,500"', "thousands or decimals"),
    ],
)
def test_an_ambiguous_cell_is_invalid_and_says_so(destination, run, rule, cell, why):
    destination(schema=json.dumps({"properties": {"due": {"type": "string", **rule}}}))
    run("submit", f"id,due\n1,{cell}\n".encode())
    record = Record.objects.get()
    assert (record.state, record.error_field) == ("invalid", "due") and why in record.error_message


def test_waiting_fails_unless_every_row_ended_well(destination, run, sandbox, drain):
    destination(schema='{"properties": {"n": {"type": "integer"}}}')
    sandbox.rule("permanent", contains="7")
    run("submit", b"id,n\na,1\nb,7\n")
    drain()
    run("submit", b"id,n\na,1\n", "--wait")
    for content in (b"id,n\na,1\nb,7\n", b"id,n\nc,many\n"):
        with pytest.raises(CommandError, match="1 record did not succeed"):
            run("submit", content, "--wait")
