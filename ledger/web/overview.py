"""Is everything accounted for, and what needs me first?"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from ledger.errors import Problem
from ledger.models import Batch, Consumer, Destination, Heartbeat, State, Tally
from ledger.queries import ageing, causes
from ledger.sources.health import failing
from ledger.web import batches, charts
from ledger.web.access import Request, allow

ROWS = 6  # In each of the page's lists.


@dataclass(frozen=True)
class Health:
    destination: Destination
    states: dict[str, int]
    ages: ageing.Ageing
    stuck: bool  # A record has been pending for longer than the deadline.

    @property
    def total(self) -> int:
        return sum(self.states.values())

    def trouble(self) -> tuple[int, ...]:
        stopped = bool(self.destination.held_at), bool(self.destination.paused_at)
        return *stopped, self.stuck, self.ages.overdue, self.ages.open, self.total


@allow("viewer")
def overview(request: Request) -> HttpResponse:
    span = request.GET.get("span", "24h")
    if span not in charts.SPANS:
        raise Problem(f"The span must be one of: {', '.join(charts.SPANS)}.")
    now = timezone.now()
    destinations = list(Destination.objects.all())
    if not destinations:
        return render(request, "ledger/overview/page.html")

    health = sorted(health_of(destinations, now), key=Health.trouble, reverse=True)
    states = {state: sum(each.states.get(state, 0) for each in health) for state in State.ALL}
    waiting = [each for each in health if each.ages.open or each.ages.oldest_pending]
    stopped = [each for each in health if each.destination.held_at or each.destination.paused_at]
    chart, outcomes = charts.outcomes(charts.SPANS[span], now)
    context: dict[str, Any] = {
        "destinations": len(destinations),
        "health": health[:ROWS],
        "stopped": stopped[:ROWS],
        "more_stopped": len(stopped[ROWS:]),
        "failing_sources": failing()[:ROWS],
        "stuck": sum(each.stuck for each in health),
        "waiting": waiting[:ROWS],
        "more_waiting": len(waiting[ROWS:]),
        "ages": ageing.total(each.ages for each in waiting),
        "states": states,
        "total": sum(states.values()),
        "under_way": states[State.PENDING] + states[State.SENDING],
        "failed": sum(states[state] for state in State.OPEN if state != State.UNKNOWN),
        "rejections": Tally.totals(Tally.REJECTION)["open"],
        "consumer": _consumer(destinations),
        "causes": causes.top(now, ROWS),
        "batches": batches.with_open_failures(list(batches.listed(Batch.objects.order_by("-id"))[:ROWS])),
        "heartbeats": Heartbeat.objects.in_bulk([Heartbeat.BEAT, Heartbeat.WORKER, Heartbeat.VERIFY]),
        "chart": chart,
        "outcomes": outcomes,
        "span": span,
        "spans": charts.SPANS,
    }
    return render(request, "ledger/overview/page.html", context)


def health_of(destinations: list[Destination], now: datetime) -> list[Health]:
    states = Tally.by("destination", Tally.STATE, subject=0)
    ages = ageing.by_destination(destinations, now)
    found = []
    for destination in destinations:
        own, pending = states[destination.pk], ages[destination.pk].oldest_pending
        stuck = pending is not None and pending <= ageing.overdue_at(destination, now)
        found.append(Health(destination, {s: own[s] for s in State.ALL if s in own}, ages[destination.pk], stuck))
    return found


def _consumer(destinations: list[Destination]) -> dict[str, int]:
    """Empty where no consumer reports."""
    counts: Counter[str] = Tally.totals(Tally.CONSUMER)
    if not counts and not any(destination.policy.receipts for destination in destinations):
        return {}
    statuses = Consumer.COMPLETED, Consumer.AWAITED, Consumer.FAILED, Consumer.SILENT, Consumer.DISMISSED
    return {status: counts[status] for status in statuses}


urlpatterns = [path("", overview, name="overview")]
