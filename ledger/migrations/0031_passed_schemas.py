"""Which schemas a payload fitted as it came in."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0030_late_writes")]

    operations = [migrations.AddField(model_name="revision", name="passed", field=models.BigIntegerField(null=True))]
