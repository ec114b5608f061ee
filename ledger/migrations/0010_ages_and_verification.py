"""Open failures are tallied by when they first failed, and `verify` stores its position."""

from typing import Any

from django.db import migrations, models

MINUTE = {
    "postgresql": "to_char(first_failed_at AT TIME ZONE 'UTC', 'YYYYMMDDHH24MI')",
    "sqlite": "strftime('%Y%m%d%H%M', substr(first_failed_at, 1, 19))",
}


def tally_ages(apps: Any, editor: Any) -> None:
    editor.execute(
        f"""INSERT INTO ledger_tally (kind, subject, destination_id, label, folded, count)
        SELECT 'age', column1, destination_id, substr(minute, 1, column1), true, SUM(n) FROM (
            SELECT destination_id, {MINUTE[editor.connection.vendor]} AS minute, COUNT(*) AS n
            FROM ledger_record WHERE is_open GROUP BY 1, 2
        ) AS failures, (VALUES (8), (10), (12)) AS lengths GROUP BY 2, 3, 4""",
        None,
    )


def drop_ages(apps: Any, editor: Any) -> None:
    editor.execute("DELETE FROM ledger_tally WHERE kind = 'age'")


class Migration(migrations.Migration):
    dependencies = [("ledger", "0009_access")]

    operations = [
        migrations.CreateModel(
            name="Verification",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("started_at", models.DateTimeField()),
                ("circumstances", models.BigIntegerField()),
                ("position", models.JSONField()),
            ],
        ),
        migrations.RunPython(tally_ages, drop_ages),
    ]
