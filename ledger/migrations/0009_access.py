"""Records who runs each action, whom each token depends on, and how much of an older description viewers may read."""

from itertools import islice
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.serializers.json import DjangoJSONEncoder
from django.db import migrations, models
from django.db.models import Q, Value
from django.db.models.functions import StrIndex

LOOSE: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False, "related_name": "+"}


def mark_quoted_codes(apps: Any, _: Any) -> None:
    """Release 0.1.0 wrote providers' codes into these texts, always after one of a few fixed phrases."""
    actions, lines = apps.get_model("ledger", "Action").objects, apps.get_model("ledger", "Activity").objects
    of_filters = lines.filter(Q(verb="exported") | Q(action_id__isnull=False))
    for rows, column, phrases in (
        (actions, "description", (", code ", ", cause ")),  # Where both occur the cause comes first, so it goes last.
        (of_filters, "summary", (", code ", ", cause ")),
        (lines.filter(verb="cause_noted"), "summary", (" on how to fix ",)),
    ):
        for phrase in phrases:
            place = StrIndex(column, Value(phrase))
            rows.alias(place=place).filter(place__gt=0).update(public_length=place - 1)


def name_runners(apps: Any, _: Any) -> None:
    for action in apps.get_model("ledger", "Action").objects.filter(status__in=("running", "halted")):
        account = "user" if action.user_id is not None else "token" if action.actor.endswith(" (token)") else ""
        action.runner = {"name": action.actor, "role": action.role, "user_id": action.user_id, "account": account}
        action.save(update_fields=["runner"])


def link_accounts(apps: Any, _: Any) -> None:
    """Ties each token to the admin who added it, and ends the sessions of users who are disabled already."""
    users = apps.get_model(settings.AUTH_USER_MODEL)
    tokens, logout = apps.get_model("ledger", "Token").objects, apps.get_model("ledger", "ForcedLogout")
    added = {get_user_model().USERNAME_FIELD: models.OuterRef("created_by")}
    if tokens.exists():  # In a new database, the host's user table may not have reached its present form yet.
        tokens.update(user=models.Subquery(users._base_manager.filter(**added).values("pk")[:1]))
    if any(field.name == "is_active" for field in users._meta.fields):
        disabled = users._base_manager.filter(is_active=False).values_list("pk", flat=True).iterator()
        while step := list(islice(disabled, 1000)):
            logout.objects.bulk_create(logout(user_id=pk) for pk in step)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0008_attempts_once"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.AddField("action", "public_length", models.IntegerField(null=True)),
        migrations.AddField("activity", "public_length", models.IntegerField(null=True)),
        migrations.AddField("action", "runner", models.JSONField(encoder=DjangoJSONEncoder, null=True)),
        migrations.AddField("token", "user", models.ForeignKey(settings.AUTH_USER_MODEL, null=True, **LOOSE)),
        migrations.CreateModel(
            "ForcedLogout",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("user", models.ForeignKey(settings.AUTH_USER_MODEL, **LOOSE)),
            ],
            options={"indexes": [models.Index(fields=["user"], name="logout_user")]},
        ),
        migrations.RunPython(mark_quoted_codes),
        migrations.RunPython(name_runners),
        migrations.RunPython(link_accounts),
    ]
