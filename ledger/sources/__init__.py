"""Relays SQS queues: a message is committed with its record, kept hidden while it waits, and deleted last."""

from ledger.sources.acknowledging import forget_old
from ledger.sources.loop import relay
from ledger.sources.schedule import due, unfinished

__all__ = ["due", "forget_old", "relay", "unfinished"]
