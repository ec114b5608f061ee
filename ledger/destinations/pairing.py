"""The checks between a source and its destination, made whenever either is changed."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ledger.errors import Problem
from ledger.models import Acknowledge, Destination, Source
from ledger.providers.aws_hosts import on_aws, region_in


def check_pairing(source: Source, destination: Destination) -> None:
    if destination.kind == "sqs" and same_queue(source.settings, destination.settings):
        raise Problem(f"The source {source} would read the queue that {destination} sends to, and swallow its records.")
    if source.policy.acknowledge == Acknowledge.COMPLETED and not destination.policy.receipts:
        raise Problem(f"The source {source} has acknowledge=completed, which needs receipts=true on {destination}.")


def same_queue(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two sets of settings name one queue, which has many URLs. A region that is not stated may be any."""
    regions = {settings.get("region") or region_in(settings["queue_url"]) for settings in (one, other)}
    return _place(one) == _place(other) and len(regions - {""}) <= 1


def _place(settings: Mapping[str, Any]) -> tuple[object, ...]:
    url, path = settings.get("endpoint_url") or settings["queue_url"], urlsplit(settings["queue_url"]).path.strip("/")
    if on_aws(url):
        return (path,)
    server = urlsplit(url)
    return path, "localhost" if server.hostname in ("127.0.0.1", "::1") else server.hostname, server.port
