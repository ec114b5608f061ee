"""Links that let an erasure find a record, and the text that came from it, without searching for words."""

from django.db import models

from ledger.models.batch import Batch
from ledger.models.destination import Destination
from ledger.models.fields import LOOSE
from ledger.models.record import Cause, Record


class CauseLink(models.Model):
    """A cause that a record has, or once had."""

    pk = models.CompositePrimaryKey("record_id", "cause_id")
    record = models.ForeignKey(Record, related_name="+", **LOOSE)
    cause = models.ForeignKey(Cause, related_name="+", **LOOSE)

    class Meta:
        indexes = [models.Index(name="causelink_cause", fields=["cause"])]


class PrunedAttempt(models.Model):
    """The batch of an attempt that did not succeed, kept after retention has dropped the attempt."""

    pk = models.CompositePrimaryKey("record_id", "batch_id")
    record = models.ForeignKey(Record, related_name="+", **LOOSE)
    batch = models.ForeignKey(Batch, related_name="+", **LOOSE)

    class Meta:
        indexes = [models.Index(name="prunedattempt_batch", fields=["batch"])]


class OtherReference(models.Model):
    """The hash of a reference that a record bears besides its present one, such as in an earlier revision."""

    pk = models.CompositePrimaryKey("record_id", "hash")
    record = models.ForeignKey(Record, related_name="+", **LOOSE)
    hash = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(name="otherreference_hash", fields=["hash"])]


class ReferenceFill(models.Model):
    """A destination whose older records are being given their references, since its `reference_field` changed."""

    destination = models.OneToOneField(Destination, primary_key=True, related_name="+", **LOOSE)
    through = models.BigIntegerField(default=0)  # The record ID that it has reached.
