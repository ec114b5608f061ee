import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import Struct
from msgspec.structs import asdict

from ledger.db import sets
from ledger.models import History

pytestmark = pytest.mark.django_db

TEXTS = [
    "",
    "null",
    "NULL",
    "007",
    "1e3",
    "[1]",
    '{"a": 1}',
    '"',
    "\\",
    "\\u0000",
    "%s",
    "'; --",
    "é😀\u2028",
    "a\r\n\t",
]


class Line(Struct, array_like=True):
    id: int
    at: datetime
    detail: str
    action_id: int | None


def draw_lines(ids, draw):
    start = datetime(2027, 1, 1, tzinfo=UTC)
    return [
        Line(
            pk,
            start + timedelta(microseconds=draw.choice([0, 10**6, draw.randrange(10**9)])),
            draw.choice(TEXTS),
            draw.choice([None, 0, -(2**63), 2**63 - 1]),
        )
        for pk in ids
    ]


def columns(lines):
    return {name: [getattr(line, name) for line in lines] for name in ("at", "detail", "action_id")}


def test_values_are_the_same_to_us_and_to_the_orm():
    draw = random.Random(1)
    for count in (1, 1, 1, 2, 2, 3, 200):
        ids = sets.reserve_ids(History, count)
        lines = draw_lines(ids, draw)
        fixed = {"record_id": 1, "actor": "", "verb": "", "revision": 1, "attempts": 0}
        assert sets.insert(History, count, {"id": ids, **columns(lines), **fixed}) == count
        for _ in range(2):
            chosen, values = sets.among("id", ids)
            assert sets.select(Line, f"FROM ledger_history WHERE {chosen} ORDER BY id", [values]) == lines
            for line in lines:
                assert History.objects.filter(id=line.id, at=line.at, detail=line.detail, action_id=line.action_id)
            lines = draw_lines(ids, draw)
            sets.update(History, {"id": ids}, columns(lines))
    assert History.objects.filter(detail__among=TEXTS).count() == 210
    assert History.objects.filter(detail__among=[]).count() == 0


@pytest.mark.parametrize("column", ["at", "detail", "action_id"])
def test_values_are_the_same_when_only_one_column_differs(column):
    drawn = columns(draw_lines(range(100), random.Random(2)))
    fixed = {"record_id": 1, "actor": "", "verb": "", "revision": 1, "attempts": 0}
    sets.insert(History, 100, fixed | {name: values[0] for name, values in drawn.items()} | {column: drawn[column]})
    assert list(History.objects.order_by("id").values_list(column, flat=True)) == drawn[column]


def test_reserved_ids_are_never_given_out_again():
    reserved = sets.reserve_ids(History, 5)
    line = History.objects.create(record_id=1, at=datetime.now(UTC), revision=1, attempts=0)
    assert max(reserved) < line.pk < min(sets.reserve_ids(History, 2))


@pytest.mark.parametrize("seed", range(5))
def test_whole_numbers_are_the_same_in_any_mix_of_columns(seed):
    draw, names = random.Random(seed), ("record_id", "action_id", "revision", "attempts")
    ids = sets.reserve_ids(History, 50)

    def drawn(name):
        bits = 63 if name.endswith("_id") else 31
        values = [draw.choice([0, -1, -(2**bits), 2**bits - 1, draw.randrange(2**bits)]) for _ in ids]
        start = draw.choice([0, -3, -(2**bits), 2**bits - len(ids)])
        rising = list(range(start, start + len(ids)))
        swapped = [rising[0], rising[2], rising[1], *rising[3:]]
        return draw.choice([values, values, values[:1] * len(ids), rising, swapped])

    wanted = {name: drawn(name) for name in names} | {"detail": draw.choices(TEXTS, k=len(ids))}
    sets.insert(History, len(ids), {"id": ids, "at": datetime.now(UTC), "actor": "", "verb": "", **wanted})
    for _ in range(10):
        assert list(History.objects.order_by("id").values_list(*wanted)) == list(zip(*wanted.values(), strict=True))
        assert sets.ids("FROM ledger_history ORDER BY id", column="record_id") == wanted["record_id"]
        changes, count = {name: drawn(name) for name in draw.sample(names, draw.randint(1, 4))}, draw.randint(1, 50)
        sets.update(History, {"id": ids[:count]}, {name: values[:count] for name, values in changes.items()})
        wanted |= {name: values[:count] + wanted[name][count:] for name, values in changes.items()}


@pytest.mark.parametrize("places", [[], [3], [2, 3, 4], [4, 3, 2], [1, 3, 3, 4], [1, 2, 4], [1, 6, 3], [0, 2, 1, 3]])
def test_only_the_rows_named_are_read_and_changed_whether_or_not_their_ids_are_consecutive(places):
    ids = sets.reserve_ids(History, 8)
    fixed = {"record_id": 1, "at": datetime.now(UTC), "actor": "", "verb": "", "revision": 1, "attempts": 0}
    sets.insert(History, 8, {"id": ids, **fixed})
    named = [ids[place] for place in places]
    chosen, values = sets.among_ids("id", named)
    assert sets.ids(f"FROM ledger_history WHERE {chosen} ORDER BY id", values) == sorted(set(named))
    sets.update(History, {"id": named}, {"attempts": 5})
    assert set(History.objects.filter(attempts=5).values_list("id", flat=True)) == set(named)


class Sparse(Struct, array_like=True):
    detail: str
    reason: str = ""
    action_id: int | None = None
    attempts: int = 0


def test_long_text_and_fields_with_defaults_are_read_like_any_other():
    draw = random.Random(3)
    for count in (0, *[1] * 30, *[2] * 30, 200):
        usual = [("", "", "0", " "), (None, None, 0), (0, 0, 1)]
        rows = [Sparse(draw.choice([*TEXTS, "", "", "ÿ,ÿ"]), *map(draw.choice, usual)) for _ in range(count)]
        fixed = {"record_id": 1, "at": datetime.now(UTC), "revision": 1}
        History.objects.all().delete()
        History.objects.bulk_create(History(**asdict(row), **fixed) for row in rows)
        assert sets.select(Sparse, "FROM ledger_history ORDER BY id", long="detail") == rows
