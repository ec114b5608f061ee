"""What came in together, and the rows of it that did not become records."""

from django.db import models
from django.db.models import Q

from ledger.models.destination import Destination
from ledger.models.fields import LOOSE
from ledger.models.record import Record


class Import(models.Model):
    """A file, or one day of a stream such as the API. Its counts are in the tallies."""

    class Status(models.TextChoices):
        LOADING = "loading"
        DONE = "done"
        REFUSED = "refused"
        CANCELLED = "cancelled"

    destination = models.ForeignKey(Destination, models.PROTECT, related_name="imports")
    origin = models.TextField()  # file, api, enqueue or source
    name = models.TextField()
    day = models.DateField(null=True)  # For a stream.
    status = models.TextField(choices=Status, default=Status.DONE)
    rows = models.BigIntegerField(null=True)  # For a file: how many it holds.
    fingerprint = models.TextField(default="")  # Of a file and how it is read, so that it can resume.
    note = models.TextField(default="")
    actor = models.TextField(default="")
    created_at = models.DateTimeField()
    advanced_at = models.DateTimeField(null=True)  # When a file's latest step was committed.

    class Meta:
        indexes = [models.Index(name="import_file", fields=["id"], condition=Q(day__isnull=True))]
        constraints = [models.UniqueConstraint(name="import_stream", fields=["destination", "origin", "name", "day"])]


class Rejection(models.Model):
    CONFLICT = "Conflict"
    DISMISSED, USED = "dismissed", "used"

    destination = models.ForeignKey(Destination, related_name="rejections", **LOOSE)
    imported = models.ForeignKey(Import, related_name="rejections", **LOOSE)
    line = models.BigIntegerField()
    event_id = models.TextField(default="")
    record = models.ForeignKey(Record, null=True, related_name="conflicts", **LOOSE)
    code = models.TextField()
    reason = models.TextField()
    attributes = models.TextField(default="")
    payload = models.TextField()
    created_at = models.DateTimeField()
    resolution = models.TextField(default="")  # Empty while it needs a person.
    resolved_by = models.TextField(default="")
    resolved_at = models.DateTimeField(null=True)
    pruned = models.BooleanField(default=False)  # Its payload is no longer kept.

    class Meta:
        indexes = [
            models.Index(name="rejection_import", fields=["imported", "id"]),
            models.Index(name="rejection_record", fields=["record"], condition=Q(record__isnull=False)),
            models.Index(name="rejection_open", fields=["id"], condition=Q(resolution="")),
            models.Index(
                name="rejection_closed", fields=["resolved_at"], condition=Q(resolved_at__isnull=False, pruned=False)
            ),
        ]
