"""Records what recognises a row that comes again: a rejection's hash, a table's layout, and links to duplicates."""

from hashlib import blake2b
from typing import Any

from django.db import migrations, models
from django.db.models import Q

LOOSE: dict[str, Any] = {"db_constraint": False, "db_index": False, "on_delete": models.DO_NOTHING, "related_name": "+"}

# A file that was imported twice has the same fingerprint both times.
LINK_REPEATED_FILES = """
INSERT INTO ledger_duplicate (imported_id, record_id)
SELECT later.id, r.id FROM ledger_import later
JOIN ledger_import earlier ON earlier.fingerprint = later.fingerprint
    AND earlier.destination_id = later.destination_id AND earlier.id < later.id
JOIN ledger_record r ON r.imported_id = earlier.id
WHERE later.fingerprint <> '' AND later.status = 'done'
    AND (r.is_open OR r.state IN ('pending', 'sending') OR r.consumer = 'awaited')
"""


def hash_rejections(apps: Any, editor: Any) -> None:
    kept, after = apps.get_model("ledger", "Rejection").objects.filter(pruned=False).order_by("id"), 0
    while ids := list(kept.filter(id__gt=after).values_list("id", flat=True)[:2000]):
        rows = kept.filter(id__range=(ids[0], ids[-1])).values_list("id", "attributes", "payload")
        hashes = [
            (int.from_bytes(blake2b((attributes + payload).encode(), digest_size=8).digest(), signed=True), pk)
            for pk, attributes, payload in rows.iterator(chunk_size=50)
        ]
        with editor.connection.cursor() as cursor:
            cursor.executemany("UPDATE ledger_rejection SET hash = %s WHERE id = %s", hashes)
        after = ids[-1]


def record_reading(apps: Any, _: Any) -> None:
    """Each file that may have been a table gets today's schema, the only one that is still known."""
    tables = apps.get_model("ledger", "Import").objects.filter(origin="file").exclude(name__iregex=r"\.(nd)?jsonl?$")
    for destination in apps.get_model("ledger", "Destination").objects.all():
        tables.filter(destination=destination).update(table={"schema": destination.common_settings.get("schema") or ""})
    uploads = apps.get_model("ledger", "Upload").objects
    for pk, id_field, encoding in list(uploads.values_list("id", "id_field", "encoding")):
        uploads.filter(pk=pk).update(options={"id_field": id_field, "encoding": encoding})


def _index(name: str, fields: list[str], condition: Q) -> migrations.AddIndex:
    return migrations.AddIndex("rejection", models.Index(name=name, fields=fields, condition=condition))


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_record_rules")]

    operations = [
        migrations.CreateModel(
            "Duplicate",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("imported", models.ForeignKey("ledger.import", **LOOSE)),
                ("record", models.ForeignKey("ledger.record", **LOOSE)),
            ],
            {"constraints": [models.UniqueConstraint(name="duplicate_link", fields=("imported", "record"))]},
        ),
        migrations.AddField("import", "table", models.JSONField(null=True)),
        migrations.AddField("rejection", "hash", models.BigIntegerField(null=True)),
        migrations.AddField("rejection", "original", models.ForeignKey("ledger.rejection", null=True, **LOOSE)),
        migrations.AddField("upload", "options", models.JSONField(default=dict)),
        migrations.RunPython(hash_rejections),
        migrations.RunPython(record_reading),
        migrations.RunSQL(LINK_REPEATED_FILES),
        migrations.RemoveField("upload", "encoding"),
        migrations.RemoveField("upload", "id_field"),
        _index("rejection_open_destination", ["destination", "id"], Q(resolution="")),
        _index("rejection_open_event", ["event_id"], Q(resolution="")),
        _index("rejection_hash", ["hash"], Q(hash__isnull=False)),
        _index("rejection_repeats", ["original"], Q(original__isnull=False)),
    ]
