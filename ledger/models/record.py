"""Records, their revisions, and the causes that their failures share."""

from django.conf import settings
from django.db import models
from django.db.models import Q

from ledger.models.destination import Destination
from ledger.models.fields import LOOSE, FlagField, KeyField
from ledger.models.record_rules import CONSTRAINTS
from ledger.models.states import GroupPlace, State


class Cause(models.Model):
    """What failures with the same destination, code and masked message have in common."""

    destination = models.ForeignKey(Destination, models.PROTECT, related_name="causes")
    code = models.TextField()
    pattern = models.TextField()  # The message with its variable parts masked.
    fingerprint = models.BigIntegerField(unique=True)
    note = models.TextField(default="")  # How to fix it.
    created_at = models.DateTimeField()


OPEN = Q(is_open=True)


class Record(models.Model):
    """One event bound for one destination. Only `ledger.transitions` writes it."""

    destination = models.ForeignKey(Destination, related_name="records", **LOOSE)
    event_id = KeyField()
    shared_id = KeyField(null=True)  # The ID in its payload, if that was already another record's event ID.
    reference = KeyField(null=True)
    reference_from = models.TextField(null=True)  # noqa: DJ001  # The `reference_field` that it was read from.
    trace = KeyField(null=True)  # The X-Ray trace header of the message that it was.
    imported = models.ForeignKey("Import", related_name="records", **LOOSE)
    original_hash = models.BigIntegerField()  # Outlives corrections and retention, so a re-import is recognised.
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    version = models.IntegerField(default=1)  # Rises with each change, so a stale tab or preview does nothing.

    state = models.TextField(default=State.PENDING)
    hand_back_to = models.TextField(default="")  # The state in which it went to support.
    restore_to = models.TextField(default="")  # The state in which it was discarded.
    revision = models.IntegerField(default=1)
    size = models.IntegerField()  # Of the current payload, so that a claim need not read it to know.
    pruned = models.BooleanField(default=False)  # Its payloads and attempts are no longer kept.

    due_at = models.DateTimeField(null=True)  # When it may be claimed. Null if it is not to be sent as it stands.
    urgent = FlagField(default=False)  # It is claimed ahead of the backlog.
    attempts = models.IntegerField(default=0)
    charged = models.IntegerField(default=0)  # The attempts that count against `max_attempts`.
    batch = models.ForeignKey("Batch", null=True, related_name="+", **LOOSE)  # The latest.
    batch_limit = models.IntegerField(null=True)  # The largest batch that it may join, during a bisection.
    refused_at = models.DateTimeField(null=True)  # When a call that carried it was first refused whole.

    doubt_since = models.DateTimeField(null=True)  # The start of the first write that may have landed.
    risk_accepted = models.BooleanField(default=False)  # A person allowed one more write in spite of the doubt.
    arrived = models.BooleanField(default=False)  # Evidence came in while it was `sending`.
    duplicated = models.BooleanField(default=False)  # It may have been written twice.
    running_until = models.DateTimeField(null=True)  # How long a lost call could still write it over a later record.

    group_key = KeyField(default="")
    place = models.TextField(default="")  # A `GroupPlace`.
    position = models.BigIntegerField(null=True)  # A group's records are sent in this order.

    is_open = FlagField(default=False)  # An open failure: by its state, or by its consumer's.
    first_failed_at = models.DateTimeField(null=True)
    cause = models.ForeignKey(Cause, null=True, related_name="records", **LOOSE)
    error_code = models.TextField(default="")
    error_message = models.TextField(default="")
    error_field = models.TextField(default="")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **LOOSE)

    consumer = models.TextField(default="")  # A `Consumer` status.
    receipt_due_at = models.DateTimeField(null=True)

    watched = models.BooleanField(null=True)  # True while an action waits to learn the fate of its send, else null.

    class Meta:
        # Most indexes are partial, so that records which simply succeed do not pay for them.
        indexes = [
            models.Index(name="record_import", fields=["imported", "id"]),
            models.Index(name="record_shared_id", fields=["shared_id"], condition=Q(shared_id__isnull=False)),
            models.Index(name="record_reference", fields=["reference"], condition=Q(reference__isnull=False)),
            models.Index(name="record_due", fields=["destination", "due_at", "id"], condition=Q(due_at__isnull=False)),
            models.Index(name="record_urgent", fields=["destination", "due_at", "id"], condition=Q(urgent=True)),
            models.Index(
                name="record_line",
                fields=["destination", "group_key", "position"],
                condition=Q(place=GroupPlace.WAITING),
            ),
            models.Index(
                name="record_waiting",
                fields=["destination", "position"],
                condition=Q(place=GroupPlace.WAITING, state=State.PENDING),
            ),
            models.Index(
                name="record_left_line", fields=["destination", "group_key", "id"], condition=Q(place=GroupPlace.OUT)
            ),
            models.Index(
                name="record_running",
                fields=["destination", "group_key", "running_until"],
                condition=Q(running_until__isnull=False),
            ),
            models.Index(name="record_open", fields=["first_failed_at", "id"], condition=OPEN),
            models.Index(name="record_open_destination", fields=["destination", "first_failed_at"], condition=OPEN),
            models.Index(name="record_open_state", fields=["state", "first_failed_at", "id"], condition=OPEN),
            models.Index(name="record_open_import", fields=["imported", "first_failed_at", "id"], condition=OPEN),
            models.Index(name="record_open_cause", fields=["cause", "first_failed_at", "id"], condition=OPEN),
            models.Index(name="record_open_batch", fields=["batch"], condition=OPEN),
            models.Index(name="record_open_sent", fields=["destination", "batch"], condition=OPEN),
            models.Index(name="record_owner", fields=["owner", "first_failed_at"], condition=Q(owner__isnull=False)),
            models.Index(name="record_discarded", fields=["id"], condition=Q(state=State.DISCARDED)),
            models.Index(name="record_receipt", fields=["receipt_due_at"], condition=Q(receipt_due_at__isnull=False)),
        ]
        constraints = [
            *CONSTRAINTS,
            models.UniqueConstraint(name="record_identity", fields=["event_id", "destination"]),
            models.UniqueConstraint(
                name="record_head", fields=["destination", "group_key"], condition=Q(place=GroupPlace.HEAD)
            ),
        ]


class Revision(models.Model):
    """One version of a record's payload."""

    pk = models.CompositePrimaryKey("record_id", "number")
    record = models.ForeignKey(Record, related_name="revisions", **LOOSE)
    number = models.IntegerField(default=1)
    token = models.TextField()
    receipt = models.TextField(default="")  # The consumer's word: completed or failed.
    attributes = models.TextField(default="")  # JSON, in the form of `providers.base.Attributes`.
    payload = models.TextField()
    original_row = models.TextField(null=True)  # noqa: DJ001  # As JSON: the row that a mapping made the payload of.
    passed = models.BigIntegerField(null=True)  # The digest of the schemas that it fitted as it came in, if any.


class GroupWakeup(models.Model):
    """A note that a group may need a new head. Only a claim moves heads, so nothing else locks a group."""

    destination = models.ForeignKey(Destination, related_name="+", **LOOSE)
    group_key = KeyField()

    class Meta:
        indexes = [models.Index(name="wakeup_destination", fields=["destination", "id"])]
