"""Keeps a rejected message's trace header, for when it is sent as a separate record."""

from django.db import migrations

import ledger.models.fields


class Migration(migrations.Migration):
    dependencies = [("ledger", "0012_link_old_text")]

    operations = [
        migrations.AddField(model_name="sourcemessage", name="trace", field=ledger.models.fields.KeyField(null=True)),
    ]
