"""The ledger as Prometheus reads it. All of it comes from the database, so any web process gives the same answer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from django.utils import timezone
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ledger.models import Channel, Consumer, Destination, Heartbeat, Outcome, State, Tally
from ledger.models.tally import hour_of
from ledger.monitoring import liveness
from ledger.monitoring.alerts import evaluate
from ledger.monitoring.alerts.kinds import KINDS
from ledger.queries import ageing

CONSUMER = (Consumer.AWAITED, Consumer.COMPLETED, Consumer.FAILED, Consumer.SILENT, Consumer.DISMISSED)


def exposition() -> bytes:
    registry = CollectorRegistry()
    registry.register(Ledger())
    return generate_latest(registry)


class Ledger(Collector):
    def collect(self) -> Iterator[Metric]:
        now = timezone.now()
        yield from _of_destinations(now)
        yield from _of_installation(now)


def _of_destinations(now: datetime) -> Iterator[Metric]:
    destinations = list(Destination.objects.all())
    states, consumers, rejections = (
        Tally.by("destination", kind, subject=0) for kind in (Tally.STATE, Tally.CONSUMER, Tally.REJECTION)
    )
    # Only today's, so that the cost does not grow with the years. Prometheus takes the drop at midnight for a restart.
    outcomes = Tally.by("destination", Tally.OUTCOME, subject__gte=hour_of(now) // 24 * 24)
    ages = ageing.by_destination(destinations, now)

    def since(time: datetime | None) -> float:
        return (now - time).total_seconds() if time else 0

    yield _family(
        "records",
        "Records in each state.",
        ("destination", "state"),
        {(d.name, state): states[d.pk][state] for d in destinations for state in State.ALL},
    )
    yield _family(
        "consumer_records",
        "Records by what their consumer has reported.",
        ("destination", "status"),
        {(d.name, status): consumers[d.pk][status] for d in destinations if d.policy.receipts for status in CONSUMER},
    )
    yield _family(
        "attempts",
        "Attempts settled since midnight UTC.",
        ("destination", "outcome"),
        {(d.name, outcome): outcomes[d.pk][outcome] for d in destinations for outcome in Outcome.ALL},
        CounterMetricFamily,
    )
    yield _family(
        "open_failures",
        "Open failures by the time since they first failed.",
        ("destination", "age"),
        {(d.name, bucket.key): count for d in destinations for bucket, count in ages[d.pk].buckets.items()},
    )
    for name, about, values in (
        ("overdue_failures", "Open failures past the deadline.", [ages[d.pk].overdue for d in destinations]),
        (
            "oldest_failure_age_seconds",
            "The age of the oldest open failure, or 0.",
            [since(ages[d.pk].oldest_failure) for d in destinations],
        ),
        (
            "oldest_pending_age_seconds",
            "How long the oldest pending record has waited, or 0.",
            [since(ages[d.pk].oldest_pending) for d in destinations],
        ),
        ("rejected_rows", "Rejected rows that need a person.", [rejections[d.pk]["open"] for d in destinations]),
        ("destination_held", "1 while it is held.", [bool(d.held_at) for d in destinations]),
        ("destination_paused", "1 while it is paused.", [bool(d.paused_at) for d in destinations]),
    ):
        yield _family(name, about, ("destination",), {(d.name,): v for d, v in zip(destinations, values, strict=True)})


def _of_installation(now: datetime) -> Iterator[Metric]:
    checks, firing = liveness.checks(now), Counter(evaluate.firing().values_list("kind", flat=True))
    unbalanced = Heartbeat.objects.filter(name=Heartbeat.VERIFY).exclude(problem="").exists()
    failing = Channel.objects.exclude(error="").count()
    yield _family("healthy", "1 while the check of /health passes.", ("check",), {(k,): v for k, v in checks.items()})
    yield _family("alerts", "Alerts that have not cleared.", ("kind",), {(kind,): firing[kind] for kind in KINDS})
    yield _family("verification_failed", "1 if the last verification found a disagreement.", (), {(): unbalanced})
    yield _family("failing_channels", "Alert channels whose last message failed.", (), {(): failing})


def _family(
    name: str, about: str, labels: tuple[str, ...], values: Mapping[Any, float], kind: Any = GaugeMetricFamily
) -> Metric:
    family = kind(f"batchops_{name}", about, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    metric: Metric = family
    return metric
