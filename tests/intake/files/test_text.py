import gzip
import random

import pytest

from ledger.errors import Problem
from ledger.intake import files
from ledger.intake.files import limits
from ledger.management.base import key_values

TABLE = "id,name,price\n1,José García,£12.50\n2,Müller – Größe,5 €\n"
EXPECTED = ['{"id":"1","name":"José García","price":"£12.50"}', '{"id":"2","name":"Müller – Größe","price":"5 €"}']


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (TABLE.encode(), "UTF-8"),
        (TABLE.encode("utf-8-sig"), "UTF-8"),
        (("\ufeff" + TABLE).encode("utf-16-le"), "UTF-16"),
        (("\ufeff" + TABLE).encode("utf-16-be"), "UTF-16"),
        (TABLE.encode("cp1252"), "Windows-1252"),
    ],
)
def test_each_usual_encoding_gives_the_same_records(read, payloads, content, label):
    assert payloads(content) == EXPECTED
    assert read(content).encoding == label


@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
def test_a_lone_accent_near_the_end_is_read_right(payloads, codec):
    content = "id,name\n" + f"1,{'plain ' * 200}\n" * 2000 + "2,Zoë\n"
    assert payloads(content.encode(codec))[-1] == '{"id":"2","name":"Zoë"}'


def test_utf8_is_never_misread_however_odd_it_looks(payloads):
    chance = random.Random(1)
    for _ in range(60):
        top = chance.choice([0xFF, 0x2FF, 0xD7FF])
        odd = "".join(chr(chance.randint(0x80, top)) for _ in range(chance.randint(1, 40)))
        line = f'{{"id":"{odd}Ã©"}}'
        assert payloads(line, "-") == [line]


@pytest.mark.parametrize("shift", range(4))
def test_a_character_cut_by_the_end_of_the_sample_is_harmless(payloads, shift):
    line = f'{{"id":"{"x" * shift}{"😀" * 300_000}"}}'
    assert payloads(line, "-") == [line]


def test_another_code_page_is_refused_until_it_is_named(read, payloads):
    content = "id,name\n1,Иван Петров\n2,Мария Иванова\n".encode("cp1251")
    with pytest.raises(Problem, match="--encoding"):
        read(content)
    assert payloads(content, encoding="windows-1251")[0] == '{"id":"1","name":"Иван Петров"}'


@pytest.mark.parametrize("cell", ["£5", "12\xa0345\xa0€", "½ kg ±1°", "É", "ÅÄÖ", "SÃO JOÃO", "Väinö Määttä", "• — •"])
def test_windows_1252_is_read_however_dense_its_symbols(payloads, cell):
    assert payloads(("id,a\n" + f"1,{cell}\n" * 50).encode("cp1252")) == [f'{{"id":"1","a":"{cell}"}}'] * 50


@pytest.mark.parametrize(("name", "codec"), [("Иван", "cp1251"), ("Γιώργος", "cp1253"), ("שלום", "cp1255")])
def test_one_word_in_another_alphabet_is_not_taken_for_windows_1252(read, name, codec):
    with pytest.raises(Problem, match="--encoding"):
        read(f"id,name,note\n1,{name},{'an ordinary line of text ' * 20}\n".encode(codec))


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_schema_file_is_decoded_like_any_other(tmp_path, codec):
    (path := tmp_path / "schema.json").write_text(schema := '{"enum": ["Köln", "5 €"]}', codec)
    assert key_values([f"schema=@{path}"]) == {"schema": schema}


def test_joined_files_in_two_encodings_are_refused(read):
    plain = "a long and ordinary line of text " * 5
    with pytest.raises(Problem, match="mixes them"):
        read(f"id,name\n1,José {plain}\n".encode() + f"2,Zoë {plain}\n".encode("cp1252"))


def test_a_bad_byte_far_down_is_refused_with_its_line(read):
    content = ("id,name\n" + f"1,é{'x' * 1000}\n" * 2000).encode() + b"2,\xe9\n"
    with pytest.raises(Problem, match="Line 2,002 is not valid UTF-8"):
        read(content).count()


@pytest.mark.parametrize("encoding", ["klingon", "hex", "a\0"])
def test_an_unknown_encoding_is_a_problem(read, encoding):
    with pytest.raises(Problem, match="not a known encoding"):
        read(TABLE, encoding=encoding)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"id\n1\n", mtime=0), "gzip"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old Excel workbook"),
        (b"<html><table></table></html>", "HTML"),
        ("id\n1\n".encode("utf-16-le"), "without a byte-order mark"),
        (b"PK\x03\x04cut short", "damaged"),
    ],
)
def test_other_kinds_of_file_are_named(read, content, cause):
    with pytest.raises(Problem, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "format"),
    [("id,a\n1,2", "CSV"), ("id\ta\n1\t2", "TSV"), ('\n{"id":1}', "JSON Lines"), (' [\n{"id":1}]', "JSON array")],
)
@pytest.mark.parametrize("name", ["-", "export.txt", "export.csv"])
def test_the_content_tells_the_format(read, content, format, name):
    reading = read(content, name)
    assert (reading.format, reading.fields[0], reading.count()) == (format, "id", 1)


@pytest.mark.parametrize("name", ["-", "a.csv", "a.jsonl", "a.json"])
def test_an_empty_file_has_no_rows(rows, name):
    assert rows("\n", name) == []


def test_a_missing_file_is_a_problem(tmp_path):
    with pytest.raises(Problem, match="No such file"):
        files.read(tmp_path / "gone", "gone.csv")


def test_a_file_past_the_limit_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    with pytest.raises(Problem, match="larger than the limit"):
        read(TABLE)
