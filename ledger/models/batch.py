"""Requests to providers, and each record's part in them."""

from django.db import models
from django.db.models import F, Q

from ledger.models.destination import Destination
from ledger.models.fields import LOOSE, KeyField
from ledger.models.record import Record


class Outcome:
    SUCCEEDED = "succeeded"
    RETRYABLE = "retryable"
    PERMANENT = "permanent"
    UNKNOWN = "unknown"

    ALL = (SUCCEEDED, RETRYABLE, PERMANENT, UNKNOWN)


class Resolution(models.TextChoices):
    """How an unknown attempt stopped being in doubt."""

    LATE_SUCCESS = "late_success", "A late reply said that it was accepted"
    LATE_FAILURE = "late_failure", "A late reply said that it was not accepted"
    RECEIPT = "receipt", "The consumer reported it"
    FOUND = "found", "It was found at the destination"
    EARLIER = "earlier", "An earlier attempt is known to have arrived"
    RESENT = "resent", "It was sent again and accepted"
    ARRIVED = "arrived", "A person confirmed that it arrived"
    NOT_ARRIVED = "not_arrived", "A person confirmed that it did not arrive"
    DISCARDED = "discarded", "A person discarded it"


class Batch(models.Model):
    destination = models.ForeignKey(Destination, related_name="batches", **LOOSE)
    operation = models.TextField()
    started_at = models.DateTimeField()
    lease_until = models.DateTimeField(null=True)  # Set exactly while no outcome is recorded.
    record_ids = models.JSONField(null=True)  # Its records in entry order, likewise. Then its attempts take over.
    settled_at = models.DateTimeField(null=True)
    replied = models.BooleanField(default=False)  # False on a settled batch: abandoned, and no late reply yet.
    duration_ms = models.IntegerField(null=True)
    request_id = KeyField(null=True)
    http_status = models.IntegerField(null=True)
    error_code = models.TextField(default="")
    error_message = models.TextField(default="")
    # The start of a reply that left records unknown. It may quote any of them, so it goes when the first is pruned.
    unread_reply = models.TextField(null=True)  # noqa: DJ001

    submitted = models.IntegerField()
    succeeded = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    unknown = models.IntegerField(default=0)
    unresolved = models.IntegerField(default=0)
    pruned = models.BooleanField(default=False)  # Some of its attempts are no longer kept.

    class Meta:
        indexes = [
            models.Index(name="batch_destination", fields=["destination", "id"]),
            models.Index(name="batch_request", fields=["request_id"], condition=Q(request_id__isnull=False)),
            models.Index(name="batch_unresolved", fields=["id"], condition=Q(unresolved__gt=0)),
            models.Index(name="batch_leased", fields=["lease_until"], condition=Q(lease_until__isnull=False)),
        ]
        constraints = [
            models.CheckConstraint(
                name="batch_balances",
                condition=Q(settled_at__isnull=True, lease_until__isnull=False)
                | Q(
                    settled_at__isnull=False,
                    lease_until__isnull=True,
                    submitted=F("succeeded") + F("failed") + F("unknown"),
                    unresolved__range=(0, F("unknown")),
                ),
            )
        ]

    @property
    def closed(self) -> bool:
        return self.settled_at is not None and not self.unresolved

    def attempts_under_way(self, first: int, count: int) -> list["Attempt"]:
        """Unsaved attempts for a batch that is not settled yet, with no outcome: `count` from the entry `first` on."""
        ids = (self.record_ids or [])[max(0, first) : max(0, first + count)]
        records = Record.objects.filter(id__among=ids, batch=self).in_bulk()
        return [
            Attempt(record=record, number=record.attempts, batch=self, entry_id=entry_id, revision=record.revision)
            for entry_id, pk in enumerate(ids, max(0, first))
            if (record := records.get(pk))
        ]


class Attempt(models.Model):
    """One record's part in one batch, written once the batch is settled."""

    pk = models.CompositePrimaryKey("record_id", "number")
    record = models.ForeignKey(Record, related_name="+", **LOOSE)
    number = models.IntegerField()
    batch = models.ForeignKey(Batch, related_name="attempts", **LOOSE)
    entry_id = models.IntegerField()  # Its position in the request.
    revision = models.IntegerField()
    outcome = models.TextField(default="")  # It never changes: an unknown gains a resolution instead.
    code = models.TextField(default="")
    message = models.TextField(default="")
    message_id = models.TextField(default="")
    resolution = models.TextField(default="", choices=Resolution)
    resolved_at = models.DateTimeField(null=True)
    resolved_by = models.TextField(default="")

    class Meta:
        indexes = [models.Index(name="attempt_batch", fields=["batch"])]
