"""Lists a leased batch's records on the batch, so that each attempt is written once, with its outcome."""

from typing import Any

from django.db import migrations, models


def list_records(apps: Any, _: Any) -> None:
    for batch in apps.get_model("ledger", "Batch").objects.filter(lease_until__isnull=False):
        batch.record_ids = list(batch.attempts.order_by("entry_id").values_list("record_id", flat=True))
        batch.save(update_fields=["record_ids"])
        batch.attempts.all().delete()


class Migration(migrations.Migration):
    dependencies = [("ledger", "0007_separate_records")]

    operations = [
        migrations.AddField("batch", "record_ids", models.JSONField(null=True)),
        migrations.RunPython(list_records),
    ]
