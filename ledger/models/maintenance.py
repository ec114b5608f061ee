"""The tables of retention, of `verify` and of storage measurements."""

from django.db import models

from ledger.models.fields import LOOSE
from ledger.models.record import Record


class Retention(models.Model):
    """The retention setting and its progress: one row, made when an admin first sets it. Each pruning step locks it."""

    days = models.IntegerField(null=True)  # Null while it is off.
    through = models.BigIntegerField(default=0)  # Each record up to this ID is pruned or deferred.
    pruned = models.BigIntegerField(default=0)
    pruned_at = models.DateTimeField(null=True)


class DeferredPrune(models.Model):
    """A record that retention could not prune yet, listed so that it can come back without a rescan."""

    record = models.OneToOneField(Record, primary_key=True, related_name="+", **LOOSE)
    since = models.DateTimeField(db_index=True)  # The earliest that it can have finished.


class PrunedCorrection(models.Model):
    """The hash of a later revision that is no longer kept, so that a re-import of it is still a duplicate."""

    pk = models.CompositePrimaryKey("record_id", "hash")
    record = models.ForeignKey(Record, related_name="+", **LOOSE)
    hash = models.BigIntegerField()


class Verification(models.Model):
    """A run of `verify` that has not ended, as far as it has found nothing wrong: at most one row."""

    started_at = models.DateTimeField()
    circumstances = models.BigIntegerField()  # A hash of which copy of the store it reads, and by which rules.
    position = models.JSONField()  # A `maintenance.ranges.Position`.


class Measurement(models.Model):
    """The size of the store, measured once a day."""

    day = models.DateField(primary_key=True)
    at = models.DateTimeField()
    size = models.BigIntegerField()  # Bytes.
    records = models.BigIntegerField()
