"""Gives three tables and a column names that say what they hold."""

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameModel(
            old_name="Holdover",
            new_name="DeferredPrune",
        ),
        migrations.RenameModel(
            old_name="Vacancy",
            new_name="GroupWakeup",
        ),
        migrations.RenameModel(
            old_name="Pulse",
            new_name="Heartbeat",
        ),
        migrations.RemoveConstraint(
            model_name="record",
            name="record_head",
        ),
        migrations.RemoveIndex(
            model_name="record",
            name="record_line",
        ),
        migrations.RemoveIndex(
            model_name="record",
            name="record_waiting",
        ),
        migrations.RenameField(
            model_name="record",
            old_name="turn",
            new_name="place",
        ),
        migrations.RenameIndex(
            model_name="groupwakeup",
            new_name="wakeup_destination",
            old_name="vacancy_destination",
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("place", "waiting")),
                fields=["destination", "group_key", "position"],
                name="record_line",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("place", "waiting"), ("state", "pending")),
                fields=["destination", "position"],
                name="record_waiting",
            ),
        ),
        migrations.AddConstraint(
            model_name="record",
            constraint=models.UniqueConstraint(
                condition=models.Q(("place", "head")), fields=("destination", "group_key"), name="record_head"
            ),
        ),
    ]
