"""`Change`, the unit of work through which every existing record is written."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import compress
from operator import attrgetter, ne
from typing import Any

from django.utils import timezone
from msgspec.structs import replace

from ledger.db import sets
from ledger.models import CauseLink, Consumer, Destination, GroupPlace, GroupWakeup, History, Record, State, Tally
from ledger.models.tally import hour_of
from ledger.roles import SYSTEM, Actor
from ledger.text import storable
from ledger.transitions import doubts, fates, in_use
from ledger.transitions.causes import cause_ids
from ledger.transitions.rows import RecordRow, catch_up, read_records, standings, tally_deltas

_LOCK = "FOR NO KEY UPDATE"
# As sets, which are quicker to look in, since every row that is saved is looked up.
_OPEN, _FINISHED, _OPEN_CONSUMER = map(frozenset, (State.OPEN, State.FINISHED, Consumer.OPEN))


class Change:
    """A unit of work on records, inside a transaction: lock rows, edit them, and `save`.

    Saving also writes their history, tallies, causes, places in their groups, and fates in actions.
    """

    def __init__(
        self, now: datetime | None = None, actor: Actor = SYSTEM, reason: str = "", action_id: int | None = None
    ) -> None:
        self.now = now or timezone.now()
        self.actor, self.reason, self.action_id = actor, storable(reason, 2000), action_id
        self.waits_for_causes = True  # Those that another transaction is making: see `cause_ids`.
        self.deltas = Counter[tuple[str, int, int, str]]()
        self.rows: dict[int, RecordRow] = {}
        self.decided: dict[int, str] = {}  # By record, the fate of an earlier send that a verb leaves behind.
        self.positions: dict[int, int] = {}  # By record, a place in its group that was kept for it, should it join.
        self._before: dict[int, RecordRow] = {}
        self._destinations: dict[int, Destination] = {}
        self._history: list[tuple[Any, ...]] = []
        self._resolutions = defaultdict[str, list[int]](list)

    def lock(self, ids: Iterable[int]) -> list[RecordRow]:
        return self._with_batches(read_records(ids, _LOCK))

    def lock_again(self, saved: Sequence[RecordRow]) -> list[RecordRow]:
        """Like `lock`, for rows that an earlier change saved. It reads them only if any has changed since."""
        rows = sorted(saved, key=attrgetter("id"))
        chosen, values = sets.among_ids("id", ids := [row.id for row in rows])
        versions = sets.ids(f"FROM ledger_record WHERE {chosen} ORDER BY id {sets.locking(_LOCK)}", values, "version")
        unchanged = versions == [row.version for row in rows]
        return self._with_batches(list(map(replace, rows)) if unchanged else read_records(ids))

    def _with_batches(self, rows: list[RecordRow]) -> list[RecordRow]:
        doubts.lock_batches([row.id for row in rows if row.doubt_since or row.arrived])
        return self.track(rows)

    def track(self, locked: list[RecordRow]) -> list[RecordRow]:
        """Adds rows that the caller has locked, so that `save` writes their edits."""
        for row in locked:
            self.rows[row.id], self._before[row.id] = row, replace(row)
        return locked

    def destination(self, row: RecordRow) -> Destination:
        if row.destination_id not in self._destinations:
            self._destinations[row.destination_id] = Destination.objects.get(pk=row.destination_id)
        return self._destinations[row.destination_id]

    def log(self, row: RecordRow, verb: str, detail: str = "") -> None:
        """Adds a line of history. Call it after editing the row, as the line keeps the new state."""
        state = row.state if row.state != self._before[row.id].state else ""
        self._history.append((row.id, verb, detail and storable(detail, 2000), state, row.revision, row.attempts))

    def resolve(self, row: RecordRow, resolution: str) -> None:
        """Gives a resolution to each of the record's unknown attempts that has none."""
        self._resolutions[resolution].append(row.id)

    def save(self) -> None:
        edited = list(map(ne, self._before.values(), self.rows.values()))
        if any(edited):
            self._write(list(compress(self._before.values(), edited)), list(compress(self.rows.values(), edited)))
        if self._history:
            columns = sets.transpose(("record_id", "verb", "detail", "state", "revision", "attempts"), self._history)
            who = {"user_id": self.actor.user_id, "actor": self.actor.name, "reason": self.reason}
            sets.insert(History, len(self._history), {**columns, **who, "at": self.now, "action_id": self.action_id})
        for resolution, ids in self._resolutions.items():
            doubts.resolve(ids, resolution, self.actor, self.now)
        Tally.add(self.deltas)

    def _write(self, before: Sequence[RecordRow], rows: Sequence[RecordRow]) -> None:
        self._keep_failures(before, rows)
        self._keep_in_use([(old, row) for old, row in zip(before, rows, strict=True) if old.state in _FINISHED])
        _keep_order([(old, row) for old, row in zip(before, rows, strict=True) if row.place], self.positions)
        _drop_stale(rows)
        if watched := [(old, row) for old, row in zip(before, rows, strict=True) if row.watched]:
            self.deltas.update(fates.keep(watched, self.decided))

        counts = standings(rows)
        counts.subtract(standings(before))
        self.deltas.update(tally_deltas(counts))

        columns = catch_up(before, rows)
        for row in rows:
            row.version += 1
        columns |= {"version": [row.version for row in rows], "updated_at": self.now}
        sets.update(Record, {"id": [row.id for row in rows]}, columns)

    def _keep_in_use(self, finished: Sequence[tuple[RecordRow, RecordRow]]) -> None:
        """Verbs are refused at an archived destination. Evidence cannot be, and what it reopens must be seen."""
        reopened = {
            row.destination_id: row
            for old, row in finished
            if row.state not in State.FINISHED or (_unfinished_by_consumer(row) and not _unfinished_by_consumer(old))
        }
        for destination_id, row in sorted(reopened.items()):
            if not in_use.keep(destination_id):
                in_use.bring_back(self.destination(row), SYSTEM, "A late receipt or reply reopened one of its records.")

    def _keep_failures(self, before: Sequence[RecordRow], rows: Sequence[RecordRow]) -> None:
        """Updates `is_open`, gives each open failure its cause, and clears the error of a record that has succeeded."""
        unfiled = []
        for old, row in zip(before, rows, strict=True):
            row.is_open = row.state in _OPEN or (row.consumer in _OPEN_CONSUMER and row.state == State.SUCCEEDED)
            if row.is_open:
                row.first_failed_at = row.first_failed_at or self.now
                if row.cause_id is None:
                    unfiled.append((old, row))
            elif row.first_failed_at and row.state == State.SUCCEEDED:
                row.first_failed_at = row.cause_id = row.owner_id = None
                row.error_code = row.error_message = row.error_field = ""
        failures = ((row.destination_id, row.error_code, row.error_message) for _, row in unfiled)
        causes = cause_ids(failures, self.now, self.waits_for_causes)
        links = []
        for old, row in unfiled:
            row.cause_id = causes[row.destination_id, row.error_code, row.error_message]
            if row.cause_id != old.cause_id:
                self.deltas[Tally.TREND, hour_of(self.now), row.destination_id, str(row.cause_id)] += 1
                links.append((row.id, row.cause_id))
        sets.insert(CauseLink, len(links), sets.transpose(("record_id", "cause_id"), links), "ON CONFLICT DO NOTHING")


def _unfinished_by_consumer(row: RecordRow) -> bool:
    return row.is_open or row.consumer == Consumer.AWAITED


def _drop_stale(rows: Sequence[RecordRow]) -> None:
    """Clears `urgent`, `restore_to` and `hand_back_to` on records that have left the state each belongs to."""
    for row in rows:
        if row.urgent and not row.due_at:
            row.urgent = False
        if row.restore_to and row.state != State.DISCARDED:
            row.restore_to = ""
        if row.hand_back_to and State.CORRECTING not in (row.state, row.restore_to):
            row.hand_back_to = ""


def _keep_order(pairs: Sequence[tuple[RecordRow, RecordRow]], kept: Mapping[int, int]) -> None:
    """Updates places in groups: a finished record leaves; a restored, replayed or regrouped one joins the tail."""
    wakeups, joining = set(), []
    for old, row in pairs:
        belongs = row.group_key and row.state not in State.FINISHED
        if row.place != GroupPlace.OUT and (not belongs or row.group_key != old.group_key):
            row.place = GroupPlace.OUT
            wakeups.add((row.destination_id, old.group_key))
        if belongs and row.place == GroupPlace.OUT:
            row.place = GroupPlace.WAITING
            wakeups.add((row.destination_id, row.group_key))
            joining.append(row)
        if row.place == GroupPlace.WAITING:
            row.due_at = None
    # A new record's position is its ID, so a position at the tail must come from the same sequence.
    for row, position in zip(joining, sets.reserve_ids(Record, len(joining)), strict=True):
        row.position = kept.get(row.id, position)
    sets.insert(GroupWakeup, len(wakeups), sets.transpose(("destination_id", "group_key"), sorted(wakeups)))
