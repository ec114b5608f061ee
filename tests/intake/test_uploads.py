import io
import random
from datetime import timedelta

import openpyxl
import pytest
import time_machine
from django.utils import timezone

from ledger.errors import Problem
from ledger.intake import chunks, imports, take, uploads
from ledger.maintenance.verify import verify
from ledger.models import Chunk, Import, Record, Upload
from ledger.roles import SYSTEM

CSV = "id,city\n" + "".join(f"{number},Köln\n" for number in range(1, 51))


@pytest.fixture
def keep(destination, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 97)
    monkeypatch.setattr(take, "STEP_ROWS", 10)
    monkeypatch.setattr(uploads, "_paused", {})
    orders = destination()

    def keep(data=CSV, name="orders.csv"):
        data = data.encode() if isinstance(data, str) else data
        return uploads.keep(orders, name, io.BytesIO(data), len(data), SYSTEM)

    yield keep
    assert verify() == []


def work(turn=lambda: True):
    for pk in uploads.due():
        uploads.load(pk, turn)


def later(**span):
    return time_machine.travel(timezone.now() + timedelta(**span))


def test_stored_bytes_read_like_a_file(keep):
    chance = random.Random(1)
    data = chance.randbytes(1000)
    with chunks.read(keep(data)) as stream:
        assert stream.read() == data
        for _ in range(50):
            start, size = chance.randrange(1100), chance.randrange(300)
            stream.raw.seek(start)
            assert data[start:].startswith(stream.raw.read(size)) and stream.raw.tell() >= start


def test_a_workbook_is_read_from_the_database(keep):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["id", "n"], ["a", 1]):
        book.active.append(row)
    book.save(saved)
    found = uploads.preview(keep(saved.getvalue(), "orders.xlsx"))
    assert (found.reading.format, [item.row.payload for item in found.first]) == ("XLSX", ['{"id":"a","n":"1"}'])


def test_workers_take_it_in_once_and_drop_its_bytes(keep, drain, sandbox):
    upload = keep(CSV.encode("cp1252"))
    imported = uploads.start(upload, SYSTEM)
    assert uploads.start(upload, SYSTEM) == imported
    drain()
    assert uploads.start(upload, SYSTEM) == imported
    assert sorted(sandbox.accepted()) == sorted(f'{{"id":"{number}","city":"Köln"}}' for number in range(1, 51))
    assert Import.objects.values_list("status", "rows").get() == ("done", 50) and not Chunk.objects.exists()


def test_a_fault_in_the_last_line_keeps_every_row_out(keep):
    uploads.start(keep(CSV + '51,"Bonn\n'), SYSTEM)
    work()
    assert Import.objects.get().status == "refused" and "line 52" in Import.objects.get().note
    assert not Record.objects.exists() and not Chunk.objects.exists() and uploads.due() == []


def test_the_end_of_a_turn_reads_nothing_twice(keep, monkeypatch):
    read, opened = imports.read, []
    monkeypatch.setattr(imports, "read", lambda *arguments: opened.append(1) or read(*arguments))
    uploads.start(keep(), SYSTEM)
    progress = []
    while uploads.due():
        work(lambda: False)
        progress.append(Record.objects.count())
    assert progress == [0, 10, 20, 30, 40, 50, 50] and len(opened) == 1


@pytest.mark.parametrize("first_wakes_up", [False, True])
def test_another_process_goes_on_once_the_lease_has_run_out(keep, monkeypatch, first_wakes_up):
    imported = uploads.start(keep(), SYSTEM)
    for _ in range(3):
        work(lambda: False)
    with monkeypatch.context() as other:
        other.setattr(uploads, "_machine", "other")
        other.setattr(uploads, "_paused", {})
        work()
        assert Record.objects.count() == 20
        with later(seconds=20):
            work(lambda: Record.objects.count() < 30 or not first_wakes_up)
    with later(seconds=60):
        work(), work()
    assert imports.counts(imported) == {"read": 50, "pending": 50} and uploads.due() == []


def test_the_same_file_takes_up_a_submit_that_was_cut_short(keep, tmp_path):
    first, second, path = keep(), keep(), tmp_path / "orders.csv"
    path.write_text(CSV)
    imported = imports.begin(first.destination, "orders.csv", 50, imports.fingerprint(path, "", ""), SYSTEM)
    next(imports.load(imported, imports.read(first.destination, path, "orders.csv")))
    assert uploads.start(first, SYSTEM) == uploads.start(second, SYSTEM) == imported
    assert uploads.due() == [first.pk]
    work()
    uploads.tidy()
    assert imports.counts(imported) == {"read": 50, "pending": 50} and not Chunk.objects.exists()


def test_a_cancelled_import_takes_no_more_rows(keep):
    uploads.start(keep(), SYSTEM)
    work(lambda: not Record.objects.exists())
    Import.objects.update(status=Import.Status.CANCELLED)
    work()
    uploads.tidy()
    assert Record.objects.count() == 10 and not Chunk.objects.exists() and not uploads._paused


def test_only_abandoned_uploads_are_dropped(keep):
    dropped, forgotten, started = keep(), keep(), keep()
    uploads.start(started, SYSTEM)
    uploads.abandon(dropped.pk)
    with pytest.raises(Problem, match="no longer kept"):
        uploads.start(dropped, SYSTEM)
    uploads.tidy()
    assert set(Chunk.objects.values_list("upload", flat=True)) == {forgotten.pk, started.pk}
    with later(hours=7):
        uploads.tidy()
    assert set(Chunk.objects.values_list("upload", flat=True)) == {Upload.objects.get().pk} == {started.pk}
