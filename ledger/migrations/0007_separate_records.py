"""Lets records share the ID in their payloads, and keeps a relayed message's trace header and group."""

from django.conf import settings
from django.db import migrations, models

import ledger.models.fields

# Release 0.1.0 rejected a dead letter of a pruned record, with no way to send it. As a conflict it becomes a record.
LATE_LETTERS = """
    UPDATE ledger_rejection SET code = 'Conflict', record_id = (
        SELECT r.id FROM ledger_record r
        WHERE r.event_id = ledger_rejection.event_id AND r.destination_id = ledger_rejection.destination_id)
    WHERE resolution = '' AND reason = 'It is a dead letter of a record whose payload is no longer kept.'"""


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0006_rejected_once"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameIndex(
            model_name="sourcemessage",
            new_name="message_waiting",
            old_name="message_held",
        ),
        migrations.AddField(
            model_name="record",
            name="shared_id",
            field=ledger.models.fields.KeyField(null=True),
        ),
        migrations.AddField(
            model_name="record",
            name="trace",
            field=ledger.models.fields.KeyField(null=True),
        ),
        migrations.AddField(
            model_name="sourcemessage",
            name="group_key",
            field=ledger.models.fields.KeyField(null=True),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("shared_id__isnull", False)), fields=["shared_id"], name="record_shared_id"
            ),
        ),
        migrations.RunSQL([LATE_LETTERS], migrations.RunSQL.noop),
    ]
