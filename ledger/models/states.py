"""The stored codes for a record's state, its consumer's status and its place in its group."""


class State:
    """Where a record is on its way. docs/guarantees.md has the diagram."""

    PENDING = "pending"
    SENDING = "sending"
    SUCCEEDED = "succeeded"
    RETRYING = "retrying"
    EXHAUSTED = "exhausted"
    INVALID = "invalid"
    CORRECTING = "correcting"
    UNKNOWN = "unknown"
    DISCARDED = "discarded"

    OPEN = (RETRYING, EXHAUSTED, INVALID, CORRECTING, UNKNOWN)
    UNDER_WAY = (PENDING, SENDING, RETRYING)
    FINISHED = (SUCCEEDED, DISCARDED)
    ALL = (PENDING, SENDING, SUCCEEDED, *OPEN, DISCARDED)


class Consumer:
    """What the consumer has said of the current revision. Empty where no receipt is expected."""

    AWAITED = "awaited"
    COMPLETED = "completed"
    FAILED = "failed"
    SILENT = "silent"  # No receipt by the deadline.
    DISMISSED = "dismissed"  # Failed or silent, and closed by a person.

    OPEN = (FAILED, SILENT)
    ALL = (AWAITED, COMPLETED, FAILED, SILENT, DISMISSED)


class GroupPlace:
    """A record's place in its group. Empty on a destination that keeps no order."""

    WAITING = "waiting"  # Behind the head.
    HEAD = "head"  # The one record of its group that may be sent.
    OUT = "out"  # Finished, or without a group.
