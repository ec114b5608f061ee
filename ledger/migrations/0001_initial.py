import django.core.serializers.json
import django.db.models.deletion
import django.db.models.expressions
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import ledger.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("url", models.TextField()),
                ("service", models.TextField()),
                ("kinds", models.JSONField(default=list)),
                ("site", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("told_until", models.DateTimeField()),
                ("leased_until", models.DateTimeField()),
                ("next_at", models.DateTimeField()),
                ("spent_until", models.DateTimeField()),
                ("sent_at", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("failed_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=64, unique=True)),
                ("kind", models.TextField()),
                ("settings", models.JSONField(default=dict)),
                ("facts", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_by", models.TextField(default="")),
                ("held_at", models.DateTimeField(null=True)),
                ("hold_code", models.TextField(default="")),
                ("hold_reason", models.TextField(default="")),
                ("probe_at", models.DateTimeField(null=True)),
                ("probes", models.IntegerField(default=0)),
                ("unclear_calls", models.IntegerField(default=0)),
                ("refused_records", models.IntegerField(default=0)),
                ("cleared_at", models.DateTimeField(null=True)),
                ("rate_used_until", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Record",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("event_id", ledger.models.fields.KeyField()),
                ("reference", ledger.models.fields.KeyField(null=True)),
                ("original_hash", models.BigIntegerField()),
                ("created_at", models.DateTimeField()),
                ("updated_at", models.DateTimeField()),
                ("version", models.IntegerField(default=1)),
                ("state", models.TextField(default="pending")),
                ("prior_state", models.TextField(default="")),
                ("revision", models.IntegerField(default=1)),
                ("size", models.IntegerField()),
                ("pruned", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("charged", models.IntegerField(default=0)),
                ("batch_limit", models.IntegerField(null=True)),
                ("refused_at", models.DateTimeField(null=True)),
                ("doubt_since", models.DateTimeField(null=True)),
                ("risk_accepted", models.BooleanField(default=False)),
                ("arrived", models.BooleanField(default=False)),
                ("duplicated", models.BooleanField(default=False)),
                ("group_key", ledger.models.fields.KeyField(default="")),
                ("turn", models.TextField(default="")),
                ("position", models.BigIntegerField(null=True)),
                ("is_open", models.BooleanField(default=False)),
                ("first_failed_at", models.DateTimeField(null=True)),
                ("error_code", models.TextField(default="")),
                ("error_message", models.TextField(default="")),
                ("error_field", models.TextField(default="")),
                ("consumer", models.TextField(default="")),
                ("receipt_due_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Import",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("origin", models.TextField()),
                ("name", models.TextField()),
                ("day", models.DateField(null=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("loading", "Loading"),
                            ("done", "Done"),
                            ("refused", "Refused"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="done",
                    ),
                ),
                ("rows", models.BigIntegerField(null=True)),
                ("fingerprint", models.TextField(default="")),
                ("note", models.TextField(default="")),
                ("actor", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                ("advanced_at", models.DateTimeField(null=True)),
                (
                    "destination",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="imports", to="ledger.destination"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Measurement",
            fields=[
                ("day", models.DateField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("size", models.BigIntegerField()),
                ("records", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("problem", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Retention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("days", models.IntegerField(null=True)),
                ("through", models.BigIntegerField(default=0)),
                ("pruned", models.BigIntegerField(default=0)),
                ("pruned_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("verb", models.TextField()),
                ("description", models.TextField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("freezing", "Freezing"),
                            ("preview", "Preview"),
                            ("expired", "Expired"),
                            ("running", "Running"),
                            ("halted", "Halted"),
                            ("done", "Done"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="freezing",
                    ),
                ),
                ("actor", models.TextField()),
                ("role", models.TextField()),
                ("reason", models.TextField(default="")),
                ("owner", models.JSONField(encoder=django.core.serializers.json.DjangoJSONEncoder, null=True)),
                ("total", models.BigIntegerField(default=0)),
                ("done", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("skips", models.JSONField(default=dict)),
                ("through", models.BigIntegerField(default=0)),
                ("careful", models.BooleanField(default=False)),
                ("rate", models.IntegerField(null=True)),
                ("rate_used_until", models.DateTimeField(null=True)),
                ("trial", models.IntegerField(default=0)),
                ("strikes", models.FloatField(default=0)),
                ("succeeded", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("unchecked", models.BigIntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("waits_for", models.TextField(default="")),
                ("note", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("moved_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
                (
                    "imported",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.import",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Cause",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.TextField()),
                ("pattern", models.TextField()),
                ("fingerprint", models.BigIntegerField(unique=True)),
                ("note", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                (
                    "destination",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="causes", to="ledger.destination"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("operation", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("lease_until", models.DateTimeField(null=True)),
                ("settled_at", models.DateTimeField(null=True)),
                ("replied", models.BooleanField(default=False)),
                ("duration_ms", models.IntegerField(null=True)),
                ("request_id", ledger.models.fields.KeyField(null=True)),
                ("http_status", models.IntegerField(null=True)),
                ("error_code", models.TextField(default="")),
                ("error_message", models.TextField(default="")),
                ("submitted", models.IntegerField()),
                ("succeeded", models.IntegerField(default=0)),
                ("failed", models.IntegerField(default=0)),
                ("unknown", models.IntegerField(default=0)),
                ("unresolved", models.IntegerField(default=0)),
                ("pruned", models.BooleanField(default=False)),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="batches",
                        to="ledger.destination",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("subject", models.BigIntegerField(default=0)),
                ("code", models.TextField(default="")),
                ("count", models.BigIntegerField()),
                ("seen_at", models.DateTimeField()),
                ("gone_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("cleared_at", models.DateTimeField(null=True)),
                ("news_at", models.DateTimeField(null=True)),
                (
                    "destination",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Holdover",
            fields=[
                (
                    "record",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ledger.record",
                    ),
                ),
                ("since", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.AddField(
            model_name="record",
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
            model_name="record",
            name="cause",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="records",
                to="ledger.cause",
            ),
        ),
        migrations.AddField(
            model_name="record",
            name="destination",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="records",
                to="ledger.destination",
            ),
        ),
        migrations.AddField(
            model_name="record",
            name="owner",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.CreateModel(
            name="History",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("verb", models.TextField()),
                ("reason", models.TextField(default="")),
                ("detail", models.TextField(default="")),
                ("action_id", models.BigIntegerField(null=True)),
                ("state", models.TextField(default="")),
                ("revision", models.IntegerField()),
                ("attempts", models.IntegerField()),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="history",
                        to="ledger.record",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "record_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("entry_id", models.IntegerField()),
                ("revision", models.IntegerField()),
                ("outcome", models.TextField(default="")),
                ("code", models.TextField(default="")),
                ("message", models.TextField(default="")),
                ("message_id", models.TextField(default="")),
                (
                    "resolution",
                    models.TextField(
                        choices=[
                            ("late_success", "A late reply said that it was accepted"),
                            ("late_failure", "A late reply said that it was not accepted"),
                            ("receipt", "The consumer reported it"),
                            ("found", "It was found at the destination"),
                            ("earlier", "An earlier attempt is known to have arrived"),
                            ("resent", "It was sent again and accepted"),
                            ("arrived", "A person confirmed that it arrived"),
                            ("not_arrived", "A person confirmed that it did not arrive"),
                            ("discarded", "A person discarded it"),
                        ],
                        default="",
                    ),
                ),
                ("resolved_at", models.DateTimeField(null=True)),
                ("resolved_by", models.TextField(default="")),
                (
                    "batch",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="attempts",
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
        ),
        migrations.CreateModel(
            name="Activity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("actor", models.TextField()),
                ("verb", models.TextField()),
                ("summary", models.TextField()),
                ("reason", models.TextField(default="")),
                ("action_id", models.BigIntegerField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.record",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ActionItem",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "action_id", "record_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("version", models.IntegerField(null=True)),
                ("skip", models.TextField(default="")),
                ("fate", models.TextField(db_default="")),
                ("note", models.TextField(db_default="")),
                ("payload", models.TextField(null=True)),
                (
                    "action",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="items",
                        to="ledger.action",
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
        ),
        migrations.AddField(
            model_name="record",
            name="imported",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="records",
                to="ledger.import",
            ),
        ),
        migrations.CreateModel(
            name="PrunedCorrection",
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
        ),
        migrations.CreateModel(
            name="Rejection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("line", models.BigIntegerField()),
                ("event_id", models.TextField(default="")),
                ("code", models.TextField()),
                ("reason", models.TextField()),
                ("attributes", models.TextField(default="")),
                ("payload", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("resolution", models.TextField(default="")),
                ("resolved_by", models.TextField(default="")),
                ("resolved_at", models.DateTimeField(null=True)),
                ("pruned", models.BooleanField(default=False)),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="rejections",
                        to="ledger.destination",
                    ),
                ),
                (
                    "imported",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="rejections",
                        to="ledger.import",
                    ),
                ),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="conflicts",
                        to="ledger.record",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "record_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField(default=1)),
                ("token", models.TextField()),
                ("receipt", models.TextField(default="")),
                ("attributes", models.TextField(default="")),
                ("payload", models.TextField()),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="revisions",
                        to="ledger.record",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=64, unique=True)),
                ("settings", models.JSONField(default=dict)),
                ("visibility", models.IntegerField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("due_at", models.DateTimeField(db_index=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_by", models.TextField(default="")),
                ("polled_at", models.DateTimeField(null=True)),
                ("empty_at", models.DateTimeField(null=True)),
                ("active_at", models.DateTimeField(null=True)),
                ("hidden_until", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("failing_since", models.DateTimeField(null=True)),
                ("retry_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                ("received", models.BigIntegerField(default=0)),
                ("returned", models.BigIntegerField(default=0)),
                ("deleted", models.BigIntegerField(default=0)),
                ("failed_deletes", models.BigIntegerField(default=0)),
                ("delete_error", models.TextField(default="")),
                ("failed_extensions", models.BigIntegerField(default=0)),
                ("extension_error", models.TextField(default="")),
                (
                    "destination",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="sources", to="ledger.destination"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="SourceMessage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("message_id", ledger.models.fields.KeyField()),
                ("failed_revision", models.IntegerField(default=0)),
                ("handle", models.TextField()),
                ("receives", models.IntegerField()),
                ("received_at", models.DateTimeField()),
                ("visible_at", models.DateTimeField()),
                ("extend_at", models.DateTimeField(null=True)),
                ("delete_at", models.DateTimeField()),
                ("failures", models.IntegerField(default=0)),
                ("deleted_at", models.DateTimeField(null=True)),
                (
                    "record",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.record",
                    ),
                ),
                (
                    "rejection",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.rejection",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="messages",
                        to="ledger.source",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("subject", models.BigIntegerField()),
                ("label", models.TextField()),
                ("folded", models.BooleanField(null=True)),
                ("count", models.BigIntegerField()),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("role", models.TextField()),
                ("digest", models.TextField(unique=True)),
                ("ending", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("created_by", models.TextField()),
                ("used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("revoked_at", None)), fields=("name",), name="token_name"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("size", models.BigIntegerField()),
                ("digest", models.TextField(default="")),
                ("actor", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("id_field", models.TextField(default="")),
                ("encoding", models.TextField(default="")),
                ("holder", models.TextField(default="")),
                ("lease_until", models.DateTimeField(null=True)),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
                (
                    "imported",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="uploads",
                        to="ledger.import",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Chunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("data", models.BinaryField()),
                (
                    "upload",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="chunks",
                        to="ledger.upload",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vacancy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group_key", ledger.models.fields.KeyField()),
                (
                    "destination",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="ledger.destination",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(fields=["destination", "id"], name="batch_destination"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("request_id__isnull", False)), fields=["request_id"], name="batch_request"
            ),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(condition=models.Q(("unresolved__gt", 0)), fields=["id"], name="batch_unresolved"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("lease_until__isnull", False)), fields=["lease_until"], name="batch_leased"
            ),
        ),
        migrations.AddConstraint(
            model_name="batch",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("lease_until__isnull", False), ("settled_at__isnull", True)),
                    models.Q(
                        ("lease_until__isnull", True),
                        ("settled_at__isnull", False),
                        (
                            "submitted",
                            django.db.models.expressions.CombinedExpression(
                                django.db.models.expressions.CombinedExpression(
                                    models.F("succeeded"), "+", models.F("failed")
                                ),
                                "+",
                                models.F("unknown"),
                            ),
                        ),
                        ("unresolved__range", (0, models.F("unknown"))),
                    ),
                    _connector="OR",
                ),
                name="batch_balances",
            ),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["news_at"], name="alert_news"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["cleared_at"], name="alert_cleared"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(condition=models.Q(("cleared_at", None)), fields=["kind"], name="alert_open"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(fields=["record", "id"], name="history_record"),
        ),
        migrations.AddIndex(
            model_name="history",
            index=models.Index(
                condition=models.Q(("verb", "corrected")), fields=["user", "id"], name="history_corrections"
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(fields=["batch"], name="attempt_batch"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(fields=["at", "id"], name="activity_time"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(fields=["actor", "at", "id"], name="activity_actor"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(fields=["verb", "at", "id"], name="activity_verb"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(fields=["destination", "at", "id"], name="activity_destination"),
        ),
        migrations.AddIndex(
            model_name="actionitem",
            index=models.Index(
                condition=models.Q(("fate", "watched")), fields=["action", "record"], name="item_watched"
            ),
        ),
        migrations.AddIndex(
            model_name="actionitem",
            index=models.Index(condition=models.Q(("fate", "failed")), fields=["action", "record"], name="item_failed"),
        ),
        migrations.AddIndex(
            model_name="actionitem",
            index=models.Index(condition=models.Q(("skip__gt", "")), fields=["action", "record"], name="item_skipped"),
        ),
        migrations.AddIndex(
            model_name="actionitem",
            index=models.Index(
                condition=models.Q(("payload__isnull", False)), fields=["action", "record"], name="item_carrying"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(fields=["imported", "id"], name="record_import"),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("reference__isnull", False)), fields=["reference"], name="record_reference"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["destination", "due_at", "id"], name="record_due"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("turn", "waiting")),
                fields=["destination", "group_key", "position"],
                name="record_line",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("state", "pending"), ("turn", "waiting")),
                fields=["destination", "position"],
                name="record_waiting",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("is_open", True)), fields=["first_failed_at", "id"], name="record_open"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("is_open", True)),
                fields=["destination", "first_failed_at"],
                name="record_open_destination",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("is_open", True)),
                fields=["state", "first_failed_at", "id"],
                name="record_open_state",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("is_open", True)),
                fields=["imported", "first_failed_at", "id"],
                name="record_open_import",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("is_open", True)),
                fields=["cause", "first_failed_at", "id"],
                name="record_open_cause",
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(condition=models.Q(("is_open", True)), fields=["batch"], name="record_open_batch"),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("is_open", True)), fields=["destination", "batch"], name="record_open_sent"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("owner__isnull", False)), fields=["owner", "first_failed_at"], name="record_owner"
            ),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(condition=models.Q(("state", "discarded")), fields=["id"], name="record_discarded"),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(
                condition=models.Q(("receipt_due_at__isnull", False)), fields=["receipt_due_at"], name="record_receipt"
            ),
        ),
        migrations.AddConstraint(
            model_name="record",
            constraint=models.UniqueConstraint(fields=("event_id", "destination"), name="record_identity"),
        ),
        migrations.AddConstraint(
            model_name="record",
            constraint=models.UniqueConstraint(
                condition=models.Q(("turn", "head")), fields=("destination", "group_key"), name="record_head"
            ),
        ),
        migrations.AddIndex(
            model_name="import",
            index=models.Index(condition=models.Q(("day__isnull", True)), fields=["id"], name="import_file"),
        ),
        migrations.AddConstraint(
            model_name="import",
            constraint=models.UniqueConstraint(fields=("destination", "origin", "name", "day"), name="import_stream"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="action_due"),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(fields=["status", "id"], name="action_status"),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(fields=["imported", "id"], name="rejection_import"),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(
                condition=models.Q(("record__isnull", False)), fields=["record"], name="rejection_record"
            ),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(condition=models.Q(("resolution", "")), fields=["id"], name="rejection_open"),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(
                condition=models.Q(("pruned", False), ("resolved_at__isnull", False)),
                fields=["resolved_at"],
                name="rejection_closed",
            ),
        ),
        migrations.AddIndex(
            model_name="sourcemessage",
            index=models.Index(
                condition=models.Q(("deleted_at", None)), fields=["source", "visible_at"], name="message_held"
            ),
        ),
        migrations.AddIndex(
            model_name="sourcemessage",
            index=models.Index(
                condition=models.Q(("failures__gt", 0)), fields=["source", "failures"], name="message_undeleted"
            ),
        ),
        migrations.AddIndex(
            model_name="sourcemessage",
            index=models.Index(
                condition=models.Q(("deleted_at__isnull", False)), fields=["deleted_at"], name="message_deleted"
            ),
        ),
        migrations.AddConstraint(
            model_name="sourcemessage",
            constraint=models.UniqueConstraint(fields=("message_id", "source"), name="message_identity"),
        ),
        migrations.AddIndex(
            model_name="tally",
            index=models.Index(condition=models.Q(("folded__isnull", True)), fields=["id"], name="tally_deltas"),
        ),
        migrations.AddConstraint(
            model_name="tally",
            constraint=models.UniqueConstraint(
                fields=("kind", "subject", "destination", "label", "folded"), name="tally_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="chunk",
            constraint=models.UniqueConstraint(fields=("upload", "number"), name="chunk_place"),
        ),
        migrations.AddIndex(
            model_name="vacancy",
            index=models.Index(fields=["destination", "id"], name="vacancy_destination"),
        ),
    ]
