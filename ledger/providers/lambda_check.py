"""Asks Lambda whether a function's SQS event source mappings honour a partial batch response."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ledger.errors import Problem
from ledger.providers.aws import make_client


@dataclass(frozen=True)
class QueueMapping:
    uuid: str
    queue_arn: str
    state: str
    reports_failures: bool


def sqs_mappings(function: str, settings: Mapping[str, Any]) -> list[QueueMapping]:
    """`function` is a name or an ARN, with or without an alias. `settings` are those of `make_client`."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        client = make_client("lambda", settings, function, retries={"mode": "standard", "total_max_attempts": 2})
        pages = client.get_paginator("list_event_source_mappings").paginate(FunctionName=function)
        found = [mapping for page in pages for mapping in page.get("EventSourceMappings", ())]
    except (BotoCoreError, ClientError, ValueError) as error:
        raise Problem(f"Cannot list the event source mappings of {function}. {error}") from None
    return [
        QueueMapping(
            mapping.get("UUID", ""),
            mapping["EventSourceArn"],
            mapping.get("State", "Unknown"),
            "ReportBatchItemFailures" in (mapping.get("FunctionResponseTypes") or ()),
        )
        for mapping in found
        if mapping.get("EventSourceArn", "").split(":")[2:3] == ["sqs"]
    ]
