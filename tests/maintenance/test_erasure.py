import io
import json
import subprocess
from pathlib import Path

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection, models

from ledger import actions
from ledger.db import sets
from ledger.destinations import manage
from ledger.errors import Problem
from ledger.intake import uploads
from ledger.intake.rows import Row
from ledger.intake.take import stream, take
from ledger.maintenance import erasure, traces
from ledger.maintenance.verify import verify
from ledger.models import Activity, Cause, History, Record, Rejection
from ledger.providers.base import Reply, Result, Verdict
from ledger.queries import causes
from ledger.roles import SYSTEM, Forbidden
from ledger.transitions import verbs
from ledger.transitions.change import Change
from ledger.transitions.evidence import Receipt, take_receipts
from tests.support.bench import OPERATOR, Bench, payload

PLANTED = "zqplanted"  # Part of every value that must go.
REFERENCE = f"{PLANTED}-ref"


@pytest.fixture
def bench(transactional_db):
    yield Bench(max_attempts=1, reference_field="customer")
    assert verify() == []


def erase(key=REFERENCE, by=erasure.REFERENCE, reason="Ticket 7", destination=None):
    return erasure.erase(erasure.find(by, key, destination, SYSTEM), SYSTEM, reason)


def theirs(event_id, **more):
    return payload(event_id, f"{PLANTED}group", customer=REFERENCE, name=f"Ann {PLANTED}son", **more)


def holders():
    """Every column of every table that holds a planted value."""
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            for row in cursor.fetchall():
                cells = zip(cursor.description, row, strict=True)
                found |= {f"{table[7:]}.{column[0]}" for column, cell in cells if PLANTED in str(cell).lower()}
    return found


def in_files():
    path = Path(connection.settings_dict["NAME"])
    # Another process reads them: closing a file would release SQLite's locks in this one.
    return not subprocess.run(["grep", "-qi", PLANTED, *path.parent.glob(f"{path.name}*")]).returncode


def test_no_table_and_no_file_keeps_a_value(bench):
    if not sets.on_postgres():
        sets.execute("PRAGMA secure_delete = OFF")  # As most builds of SQLite have it.
    quote = f"Customer Ann {PLANTED.upper()}son is blocked"
    ordered = Bench(fifo=True, name="ordered", reference_field="customer")
    ordered.take(theirs("head"), theirs("behind"))

    attributes = {"email": {"DataType": "String", "StringValue": f"ann@{PLANTED}.example"}}
    rows = [Row(1, theirs("a", long=f"{PLANTED} " * 3000), attributes=attributes), Row(2, payload("neighbour"))]
    take(stream(bench.destination, "api", "tests"), rows, now=bench.now)
    (call,) = bench.claim()
    call.reply = Reply(failure=Result(Verdict.RETRYABLE, "Blocked", quote))
    bench.settle(call)
    causes.set_note(Cause.objects.get(), f"Write to ann@{PLANTED}.example", SYSTEM)
    actions.perform(verbs.NOTE, bench.destination.records.all(), SYSTEM, f"all of {REFERENCE}", quote)
    actions.perform(verbs.NOTE, Record.objects.filter(event_id="a"), SYSTEM, "one", f"Her cat is {PLANTED}y")
    bench.act(verbs.CORRECT, "a", text=theirs("a", street=f"{PLANTED}er Straße"))
    bench.send("permanent")
    item = actions.Item(bench["a"].pk, None, theirs("a", draft=f"{PLANTED}draft"), f"{PLANTED}draft is bad", quote)
    actions.preview(verbs.CORRECT, [item], SYSTEM, "a sheet")
    bench.take(theirs("a", other=f"{PLANTED}x"), json.dumps({"customer": REFERENCE}), f'{{"customer": "{REFERENCE}", ')
    bench.destination.hold_reason = quote
    bench.destination.save(update_fields=["hold_reason"])
    manage.pause(bench.destination, SYSTEM, json.dumps(f"{PLANTED}er Straße"))
    uploads.keep(bench.destination, f"{REFERENCE}.jsonl", io.BytesIO(theirs("c").encode()), 99, SYSTEM)

    assert holders() == {
        *("record.reference", "record.group_key", "record.error_message", "revision.payload", "revision.attributes"),
        *("attempt.message", "batch.error_message", "cause.pattern", "cause.note", "history.reason"),
        *("action.description", "action.reason", "action.skips", "activity.summary", "activity.reason"),
        *("actionitem.payload", "actionitem.note", "actionitem.skip", "rejection.payload", "groupwakeup.group_key"),
        *("destination.hold_reason", "upload.name", "chunk.data"),
    }
    assert sets.on_postgres() or in_files()
    assert erase(reason=f"Asked by {REFERENCE}").startswith("Erased 3 records and 3 rejected rows.")
    assert holders() == set()
    assert sets.on_postgres() or not in_files()
    line = Activity.objects.get(verb="erased")
    assert (line.summary, line.reason) == ("Erased 3 records and 3 rejected rows", "Asked by [erased]")
    assert (bench["neighbour"].state, bench["neighbour"].error_message) == ("exhausted", "Customer [erased] is blocked")
    assert bench["neighbour"].revisions.get().payload == payload("neighbour")


def test_every_text_column_is_either_searched_or_known_to_need_no_search():
    cleared = "payload attributes reference group_key error_field"
    ours = """name actor verb kind state hand_back_to restore_to place consumer status role origin operation
        outcome resolution code
        error_code hold_code event_id request_id message_id token receipt fingerprint digest id_field encoding holder
        handle fate waits_for label resolved_by paused_by created_by ending url service site problem"""
    columns = {
        f"{model.__name__}.{field.name}"
        for model in apps.get_app_config("ledger").get_models()
        for field in model._meta.fields
        if isinstance(field, models.TextField)
        and field.name not in (*cleared.split(), *ours.split(), *traces.TEXTS.get(model, ()))
    }
    assert columns == {"Channel.error"}  # Alerts carry no payloads.


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        ("C-12", "c-12, C-123 and XC-12", "[erased], C-123 and XC-12"),
        ("8812", "order_8812 of 88120", "order_[erased] of 88120"),
        ("+49 30 1234", "Call +49 30 1234.", "Call +[erased]."),
        ("Zoë Ray", 'Bad "Zo\\u00eb Ray"', 'Bad "[erased]"'),
        ("Elm Road 12", "No such street: Elm Road …", "No such street: [erased]"),
        ("word " * 100, "Too long: " + "word " * 60 + "wo…", "Too long: [erased]"),
        ("erased", "[erased] and erased", "[erased] and [erased]"),
        ("İbrahim", "No İbrahim here", "No [erased] here"),
        ("山田太郎", "顧客山田太郎は", "顧客[erased]は"),
        ("12", "12 records", "12 records"),
    ],
    ids=range(10),
)
def test_a_value_is_masked_whole_in_the_forms_that_text_gives_it(value, text, masked):
    assert traces.Mask([value, "", "…"])(text) == masked


def test_an_unfinished_record_is_never_sent_or_brought_back(bench):
    bench.take(theirs("a"))
    erase("a", erasure.EVENT_ID)
    assert bench.states() == {"a": "discarded"}
    for verb in (verbs.RESTORE, verbs.CORRECT):
        assert bench.act(verb, "a") == "Its payload is no longer kept."
    assert bench.take(theirs("a"))[0].result == "duplicate"
    assert bench.claim() == []
    assert holders() == set()
    assert list(History.objects.order_by("id").values_list("verb", flat=True)) == ["discard", "erased"]


def test_a_record_in_flight_or_in_doubt_stops_the_whole_erasure(bench):
    bench.take(theirs("a"))
    found = erasure.find(erasure.REFERENCE, REFERENCE, None, SYSTEM)
    (call,) = bench.claim()
    bench.take(theirs("b"))
    with pytest.raises(Problem, match="being sent"):
        erasure.erase(found, SYSTEM, "It left after the preview.")
    bench.reply(call, "unknown")
    with pytest.raises(Problem, match="Unknown page"):
        erase()
    assert bench.states() == {"a": "unknown", "b": "pending"}
    bench.act(verbs.ARRIVED, "a")
    erase()
    assert bench.states() == {"a": "succeeded", "b": "discarded"}


def test_a_late_reply_does_not_bring_a_value_back(bench):
    bench.take(theirs("a"))
    call = bench.abandon()
    bench.act(verbs.DISCARD, "a")
    erase()
    call.reply = Reply(failure=Result(Verdict.PERMANENT, "Blocked", f"{REFERENCE} is blocked"))
    bench.settle(call)
    assert History.objects.filter(verb="late_reply").exists()
    assert holders() == set()


def test_the_group_goes_on_without_its_erased_head(transactional_db):
    bench = Bench(fifo=True)
    bench.add("head", "next")
    bench.send("permanent")
    erase("head", erasure.EVENT_ID)
    assert bench.send("succeeded") == ["next"]
    assert verify() == []


def test_it_stops_waiting_for_the_consumer(transactional_db):
    bench = Bench(receipts=True, reference_field="customer")
    bench.take(theirs("awaited"), theirs("failed"))
    bench.send("succeeded")
    late = Receipt(bench.token("awaited"), "failed", PLANTED)
    take_receipts([Receipt(bench.token("failed"), "failed", f"No Ann {PLANTED}son", PLANTED)], Change())
    erase()
    assert take_receipts([late], Change()) == [False]
    assert set(Record.objects.values_list("state", "consumer", "is_open")) == {("succeeded", "dismissed", False)}
    assert holders() == set()
    assert verify() == []


def test_other_records_rows_and_common_words_are_left_alone(bench):
    elsewhere = Bench(name="elsewhere", reference_field="customer")
    elsewhere.take(payload("a", customer=12))
    bench.take(payload("a", customer=12, kind="reason"), payload("b", customer=123, kind="reason"), '{"count": 12}')
    bench.act(verbs.NOTE, "b")
    erase("12", reason="Ticket 123, for 12.", destination=bench.destination)
    assert Activity.objects.get(verb="erased").reason == "Ticket 123, for [erased]."
    assert list(Record.objects.filter(pruned=True)) == [bench["a"]]
    assert Rejection.objects.get().payload == '{"count": 12}'
    assert History.objects.get(verb="note").reason == "A reason."


def test_it_waits_for_an_upload_that_is_loading(bench):
    bench.take(theirs("a"))
    upload = uploads.keep(bench.destination, "more.jsonl", io.BytesIO(b"{}"), 2, SYSTEM)
    uploads.start(upload, SYSTEM)
    with pytest.raises(Problem, match=r"more\.jsonl is being imported"):
        erase()


def test_an_import_that_starts_while_it_asks_keeps_its_file(bench):
    bench.take(theirs("a"))
    text = payload("b").encode()
    upload = uploads.keep(bench.destination, "more.jsonl", io.BytesIO(text), len(text), SYSTEM)
    found = erasure.find(erasure.EVENT_ID, "a", None, SYSTEM)
    uploads.start(upload, SYSTEM)
    with pytest.raises(Problem, match=r"more\.jsonl is being imported"):
        erasure.erase(found, SYSTEM, "Asked.")
    uploads.load(upload.pk, lambda: True)
    assert bench.states() == {"a": "pending", "b": "pending"}


def test_it_needs_an_admin_a_reason_a_match_and_a_yes(bench, capsys):
    bench.take(theirs("a"))
    with pytest.raises(Forbidden):
        erasure.find(erasure.EVENT_ID, "a", None, OPERATOR)
    for key, more, why in (
        ("a", ["--reason", " ", "--yes"], "Give a reason"),
        ("b", ["--reason", "r", "--yes"], "No record"),
        ("", ["--reason", "r", "--yes"], "Give the event ID"),
        ("a", ["--reason", "r"], "discards 1 unfinished record.*--yes"),
    ):
        with pytest.raises(CommandError, match=why):
            call_command("erase", "--event-id", key, *more)
    assert bench.states() == {"a": "pending"}
    call_command("erase", "--reference", REFERENCE, "--reason", "r", "--yes")
    assert "Backups and exports" in capsys.readouterr().out


def test_a_store_too_large_to_rewrite_at_once_is_cleared_by_compact(bench, monkeypatch):
    monkeypatch.setattr(erasure, "COMPACTED_AT_ONCE", 0)
    bench.take(theirs("a"))
    assert ("write-ahead log" if sets.on_postgres() else "batchops compact") in erase()
    call_command("compact")
    assert sets.on_postgres() or not in_files()


def test_the_page_shows_what_it_found_before_it_erases(bench, client_as):
    bench.take(theirs("a"))
    client, asked = client_as("admin"), {"by": "reference", "key": REFERENCE, "reason": "Ticket 7"}
    shown = client.post("/storage/erase/", asked).context["found"].in_words()
    bench.take(theirs("b"))
    again = client.post("/storage/erase/", asked | {"shown": shown}).context["found"].in_words()
    assert not Record.objects.filter(pruned=True).exists()
    assert "Erased 2 records" in client.post("/storage/erase/", asked | {"shown": again}).text
    assert Activity.objects.get(verb="erased").actor == "admin"
    assert holders() == set()
