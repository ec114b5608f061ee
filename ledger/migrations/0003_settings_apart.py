"""Stores a kind's settings apart from the common ones, and a channel's wish for every kind of alert as such."""

from typing import Any

from django.db import migrations, models

# All as of 0.1.0.
COMMON = {
    *("id_field", "reference_field", "schema", "on_unknown", "deadline", "receipts"),
    *("max_attempts", "backoff", "timeout", "concurrency", "rate", "linger"),
}
BUILT_IN = {"sqs", "sns", "kinesis", "firehose", "eventbridge", "dynamodb", "http"}
ALERTS = {"verification", "held", "source", "unknown", "overdue", "stuck", "cause", "rejected", "paused"}


def split(apps: Any, _: Any) -> None:
    for destination in apps.get_model("ledger", "Destination").objects.all():
        stored = destination.kind_settings
        destination.common_settings = {name: value for name, value in stored.items() if name in COMMON}
        if destination.kind in BUILT_IN:  # Another package's kind may declare one of these names too.
            destination.kind_settings = {name: value for name, value in stored.items() if name not in COMMON}
        destination.save()
    channels = apps.get_model("ledger", "Channel").objects
    channels.filter(pk__in=[each.pk for each in channels.all() if set(each.kinds) >= ALERTS]).update(kinds=None)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_plain_names")]

    operations = [
        migrations.RenameField("destination", "settings", "kind_settings"),
        migrations.RenameField("destination", "cleared_at", "settings_proven_at"),
        migrations.AddField("destination", "common_settings", models.JSONField(default=dict)),
        migrations.AlterField("channel", "kinds", models.JSONField(null=True)),
        migrations.RunPython(split),
    ]
