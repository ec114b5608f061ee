"""Adds the links that an erasure follows: to causes, calls, holds and earlier references."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0010_ages_and_verification"),
    ]

    operations = [
        migrations.CreateModel(
            name="ReferenceFill",
            fields=[
                (
                    "destination",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ledger.destination",
                    ),
                ),
                ("through", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="activity",
            name="batch",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ledger.batch",
            ),
        ),
        migrations.AddField(
            model_name="activity",
            name="cause",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ledger.cause",
            ),
        ),
        migrations.AddField(
            model_name="activity",
            name="rejection",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ledger.rejection",
            ),
        ),
        migrations.AddField(
            model_name="destination",
            name="hold_batch",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ledger.batch",
            ),
        ),
        migrations.AddField(
            model_name="record",
            name="reference_from",
            field=models.TextField(null=True),
        ),
        migrations.CreateModel(
            name="CauseLink",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "record_id", "cause_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "cause",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.cause",
                    ),
                ),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.record",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cause"], name="causelink_cause")],
            },
        ),
        migrations.CreateModel(
            name="OtherReference",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "record_id", "hash", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("hash", models.BigIntegerField()),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.record",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["hash"], name="otherreference_hash")],
            },
        ),
        migrations.CreateModel(
            name="PrunedAttempt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "record_id", "batch_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.batch",
                    ),
                ),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.record",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["batch"], name="prunedattempt_batch")],
            },
        ),
    ]
