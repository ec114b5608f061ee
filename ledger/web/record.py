"""One record: where it is now, and everything that has happened to it."""

from dataclasses import dataclass
from typing import Any

import msgspec
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from ledger.corrections import diffs
from ledger.models import Attempt, ChangedRow, Event, GroupPlace, History, Import, Record, Revision, State
from ledger.queries import ageing
from ledger.roles import SYSTEM
from ledger.web.access import Request, allow, find
from ledger.web.tags.components import tone

LATEST = 50  # Attempts shown at first. A throttled record can have thousands.
MOST_COUNTED = 50_000  # Of the records behind it in its group.
_OF_CHANGED_ROW = ("line", "imported_id", "imported__name")
RECEIPT_TONES: dict[str, str] = {
    Event.CONSUMER_COMPLETED: "good",
    Event.CONSUMER_FAILED: "bad",
    Event.NO_RECEIPT: "warn",
}


@dataclass
class Entry:
    """One item of the timeline: an attempt, or a line of history."""

    attempt: Attempt | None = None
    history: History | None = None
    revised: bool = False
    changes: list[diffs.Change] | None = None
    tone: str = ""


@allow("viewer")
def record(request: Request, pk: int) -> HttpResponse:
    found = find(request, Record.objects.select_related("destination", "imported", "cause", "owner"), pk=pk)
    # Payloads are not even read for those who may not see them.
    revisions = (
        {each.number: each for each in found.revisions.all()} if request.reader.sees(found.destination_id) else {}
    )
    current = revisions.get(found.revision)
    hidden = 0 if "all" in request.GET or found.pruned else max(0, found.attempts - LATEST)
    now = timezone.now()
    deadline = ageing.overdue_at(found.destination, now)
    context = {
        "record": request.reader.mask(found),
        "events": _timeline(found, revisions, hidden),
        "hidden": hidden,
        "system": SYSTEM.name,
        "retry_at": found.due_at if found.due_at and found.due_at > now else None,
        "revision": current,
        "payload": _indented(current.payload) if current else "",
        "attributes": _indented(current.attributes) if current else "",
        "overdue": found.is_open and found.first_failed_at and found.first_failed_at <= deadline,
        "conflicts": list(found.conflicts.filter(resolution="").select_related("imported").defer("payload")[:5]),
        "waiting": ChangedRow.objects.filter(record=found, status=ChangedRow.WAITING)
        .order_by("id")
        .values(*_OF_CHANGED_ROW)[:5],
        "came_with": _first_import(found),
    }
    return render(request, "ledger/record/page.html", context | _place_in_group(found))


def _first_import(record: Record) -> Import:
    """A changed row's import takes the record over from the one that made it."""
    applied = (
        ChangedRow.objects.filter(record=record, status=ChangedRow.APPLIED).select_related("previous").order_by("id")
    )
    first = applied.first() if record.revision > 1 else None
    return (first and first.previous) or record.imported


def _timeline(record: Record, revisions: dict[int, Revision], hidden: int) -> list[Entry]:
    """A record's attempts and history, in order. The count of attempts places history, as clocks may disagree."""
    attempts = list(
        Attempt.objects.filter(record=record, number__range=(hidden + 1, record.attempts)).select_related("batch")
    )
    if record.state == State.SENDING and (batch := record.batch) and record.pk in (batch.record_ids or ()):
        attempts += batch.attempts_under_way((batch.record_ids or []).index(record.pk), 1)
    placed = [((attempt.number, 0), Entry(attempt=attempt)) for attempt in attempts]
    latest = 1
    for history in record.history.order_by("id"):
        event = Entry(history=history, revised=history.revision > latest)
        event.tone = RECEIPT_TONES.get(history.verb) or tone(history.state)
        if event.revised:
            before, after, latest = revisions.get(latest), revisions.get(history.revision), history.revision
            if before and after:
                event.changes = diffs.compare(before.payload, after.payload)
                event.changes += diffs.of_attributes(before.attributes, after.attributes)
        placed.append(((history.attempts, history.pk), event))
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]


def _place_in_group(record: Record) -> dict[str, Any]:
    if record.place not in (GroupPlace.HEAD, GroupPlace.WAITING) or record.state in State.FINISHED:
        return {}
    group = Record.objects.filter(destination=record.destination_id, group_key=record.group_key)
    behind = group.filter(place=GroupPlace.WAITING)
    head = before = None
    if record.place == GroupPlace.WAITING:
        behind = behind.filter(position__gt=record.position)
        head = next(iter(group.filter(place=GroupPlace.HEAD)), None)
        changes = ChangedRow.objects.filter(status=ChangedRow.WAITING, destination=record.destination_id)
        changes = changes.filter(group_key=record.group_key, position__lt=record.position).order_by("position")
        before = None if head else changes.values("record_id", "record__event_id").first()
    count = behind.values("position")[:MOST_COUNTED].count()
    return {"head": head, "change_before": before, "behind": count, "behind_capped": count == MOST_COUNTED}


def _indented(text: str) -> str:
    """JSON indented for reading. Numbers and strings stay as they were written."""
    try:
        return msgspec.json.format(text)
    except (ValueError, RecursionError):
        return text


urlpatterns = [path("records/<int:pk>/", record, name="record")]
