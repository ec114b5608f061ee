"""Actions: what a person did to a set of records, with the result for each."""

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q

from ledger.models.destination import Destination
from ledger.models.fields import LOOSE
from ledger.models.imports import Import
from ledger.models.record import Record
from ledger.roles import Actor

OTHER_REASONS = "Other reasons, listed with each record."


class Action(models.Model):
    class Status(models.TextChoices):
        FREEZING = "freezing"
        PREVIEW = "preview"
        EXPIRED = "expired"  # Never started, and being deleted.
        RUNNING = "running"
        HALTED = "halted"
        DONE = "done"
        CANCELLED = "cancelled"

    # The values of `waits_for`: what a running action can wait for, other than its turn.
    DELIVERY, DESTINATION, CONSUMER = "delivery", "destination", "consumer"

    verb = models.TextField()
    description = models.TextField()  # Of the records. Never holds payload values: viewers read it.
    public_length = models.IntegerField(null=True)  # If set, viewers read only this much of the description.
    destination = models.ForeignKey(Destination, null=True, related_name="+", **LOOSE)  # If its records share one.
    imported = models.ForeignKey(Import, null=True, related_name="+", **LOOSE)  # The import that it cancels.
    status = models.TextField(choices=Status, default=Status.FREEZING)

    # Who previewed it, and then who started it.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **LOOSE)
    actor = models.TextField()
    role = models.TextField()
    runner = models.JSONField(null=True, encoder=DjangoJSONEncoder)  # The Actor who started or last resumed it.
    reason = models.TextField(default="")
    owner = models.JSONField(null=True, encoder=DjangoJSONEncoder)  # For `assign`: the fields of an Actor.

    total = models.BigIntegerField(default=0)
    done = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    skips = models.JSONField(default=dict)  # How many, by reason.
    through = models.BigIntegerField(default=0)  # The last record ID reached. Items are done in that order.

    careful = models.BooleanField(default=False)  # It starts with a canary: see `actions.canary`.
    rate = models.IntegerField(null=True)  # Records a second.
    rate_used_until = models.DateTimeField(null=True)
    trial = models.IntegerField(default=0)  # How many more records must succeed before the rest are sent.
    strikes = models.FloatField(default=0)  # Recent failures, less what successes have made up for.
    succeeded = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    unchecked = models.BigIntegerField(default=0)  # Of those that succeeded, how many had no consumer to ask.

    due_at = models.DateTimeField(null=True)  # Set while it runs, or has records out that it watches.
    waits_for = models.TextField(default="")
    note = models.TextField(default="")  # Why it waits, halted or was cancelled.
    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    moved_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(name="action_due", fields=["due_at"], condition=Q(due_at__isnull=False)),
            models.Index(name="action_status", fields=["status", "id"]),
        ]

    @property
    def acts_as(self) -> Actor:
        """Whose rights a started action uses, and whom history names."""
        return Actor(**self.runner or {})

    @property
    def left(self) -> int:
        return self.total - self.done - self.skipped

    @property
    def unfinished(self) -> bool:
        return self.status in (self.Status.RUNNING, self.Status.HALTED)


class ActionItem(models.Model):
    """One record of an action. It is done once `Action.through` reaches it, unless it has a `skip`.

    So doing an item needs no write to this table.
    """

    # The values of `fate`: what became of a record that the canary watched.
    WATCHED, SUCCEEDED, FAILED = "watched", "succeeded", "failed"

    pk = models.CompositePrimaryKey("action_id", "record_id")
    action = models.ForeignKey(Action, related_name="items", **LOOSE)
    record = models.ForeignKey(Record, related_name="+", **LOOSE)
    version = models.IntegerField(null=True)  # The record's version when it was chosen. Null for any.
    skip = models.TextField(default="")  # Why it is skipped.
    fate = models.TextField(db_default="")
    note = models.TextField(db_default="")  # May quote the payload.
    payload = models.TextField(null=True)  # noqa: DJ001  # A correction, until it has become a revision.

    class Meta:
        indexes = [
            models.Index(name="item_watched", fields=["action", "record"], condition=Q(fate="watched")),
            models.Index(name="item_failed", fields=["action", "record"], condition=Q(fate="failed")),
            models.Index(name="item_skipped", fields=["action", "record"], condition=Q(skip__gt="")),
            models.Index(name="item_carrying", fields=["action", "record"], condition=Q(payload__isnull=False)),
        ]
