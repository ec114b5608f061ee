"""Relays SQS queues: a message is committed with its record, kept hidden while it waits, and deleted last."""

from ledger.intake.sources.held import forget_old
from ledger.intake.sources.loop import relay
from ledger.intake.sources.turns import due, unfinished

__all__ = ["due", "forget_old", "relay", "unfinished"]
