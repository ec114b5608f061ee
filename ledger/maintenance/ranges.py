"""What the parts of `verify` share: a run's position, and the short snapshots in which they read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connection
from msgspec import Struct

from ledger.db import sets
from ledger.db.snapshot import snapshot

ROWS, BYTES = 25_000, 256 * 2**20  # The most in one range.
COUNTED = 250_000  # The most, where rows are only counted.
SHOWN = 20  # The most problems reported by each part.
LOWEST, HIGHEST = 1 - 2**63, 2**63 - 1  # A part starts below every ID, as a damaged row may have any.

Count = tuple[str, int, int, str, int]  # A tally's kind, subject, destination and label, and a number.


class Position(Struct):
    """How far a run has come, and what its ranges leave for later ones. It holds only numbers and codes."""

    part: int = 0
    after: int = LOWEST  # The part has read up to this ID.
    last: int = 0  # The highest ID when the part began, so that new rows cannot keep it from ending.

    # For the order of groups.
    spans: list[tuple[int, int]] = []  # The ranges of records that hold any of an ordered group.
    first_batches: dict[int, list[tuple[int, int]]] = {}  # By destination: a range's end, and its earliest batch.
    overtakable: list[int] = []  # Records already read that were sent late enough for one yet unread to be earlier.

    # For the counts.
    hour: int = LOWEST  # The tallies of the hours before this one have been read.
    unmatched: list[Count] = []  # What the batches read so far hold beyond those tallies.
    excess: list[Count] = []  # What the imports' tallies hold beyond their records.

    @property
    def part_is_done(self) -> bool:
        return self.after >= self.last


@contextmanager
def short_snapshot() -> Iterator[None]:
    with snapshot():
        if sets.on_postgres():
            # Planner hint: with statistics from when a table was small, PostgreSQL would scan it for each record.
            sets.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        yield


def between(column: str, after: int, end: int) -> str:
    return f"{column} > {after} AND {column} <= {end}"


def rows(query: str, params: Sequence[Any] = ()) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query, list(params))
        return list(cursor.fetchall())
