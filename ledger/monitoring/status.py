"""The state of the whole ledger in one structure, for programs and the command line."""

from typing import Any

from django.utils import timezone

from ledger.models import Destination, State, Tally
from ledger.queries import ageing, causes
from ledger.queries.masking import readable
from ledger.sources.health import health


def status(payloads: bool = True) -> dict[str, Any]:
    now, destinations = timezone.now(), list(Destination.objects.all())
    states, consumers, rejections = (
        Tally.by("destination", kind) for kind in (Tally.STATE, Tally.CONSUMER, Tally.REJECTION)
    )
    ages = ageing.by_destination(destinations, now)
    return {
        "destinations": [
            {
                "name": d.name,
                "kind": d.kind,
                "condition": d.condition,
                "hold": f"{readable(d.hold_reason, payloads)} ({d.hold_code})" if d.held_at else None,
                "states": {state: states[d.pk][state] for state in State.ALL},
                "consumer": dict(consumers[d.pk]),
                "rejections": rejections[d.pk]["open"],
                "overdue": ages[d.pk].overdue,
                "oldest_failure": ages[d.pk].oldest_failure,
                "oldest_pending": ages[d.pk].oldest_pending,
            }
            for d in destinations
        ],
        "sources": [
            {
                "name": each.source.name,
                "destination": each.source.destination.name,
                "condition": each.condition,
                "explanation": each.explanation,
                "received": each.source.received,
                "waiting": each.waiting,
                "delete_failed": each.undeleted,
            }
            for each in health()
        ],
        "causes": [
            {
                "id": found.cause.pk,
                "destination": found.cause.destination.name,
                "code": found.cause.code,
                "pattern": found.cause.pattern,
                "count": found.count,
                "oldest": found.oldest,
            }
            for found in causes.top(now, 10)
        ],
    }
