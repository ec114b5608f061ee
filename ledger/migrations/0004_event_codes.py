"""Stores codes in History and Activity, in place of the words that pages showed."""

from typing import Any

from django.db import migrations, models

CODES = {
    "requeued": "requeue",
    "requeued unchanged": "requeue_invalid",
    "sent for correction": "send_for_correction",
    "taken": "take",
    "assigned": "assign",
    "handed back": "hand_back",
    "noted": "note",
    "discarded": "discard",
    "restored": "restore",
    "confirmed as arrived": "arrived",
    "confirmed as not arrived": "not_arrived",
    "resent in spite of doubt": "resend",
    "corrected": "correct",
    "replayed": "replay",
    "failed a check": "failed_check",
    "came in failed": "came_in_failed",
    "found at the destination": "found",
    "consumer completed": "consumer_completed",
    "consumer failed": "consumer_failed",
    "no receipt": "no_receipt",
    "put in doubt": "put_in_doubt",
    "left for a person": "left_for_person",
    "returned to its owner": "returned_to_owner",
    "resent automatically": "auto_resent",
    "known to have arrived": "known_arrived",
    "late reply": "late_reply",
    "cancelled an import": "import_cancelled",
    "cancelled an action": "action_cancelled",
    "resumed an action": "action_resumed",
    "noted a cause": "cause_noted",
    "added destination": "destination_added",
    "changed destination": "destination_changed",
    "added source": "source_added",
    "changed source": "source_changed",
    "paused source": "source_paused",
    "resumed source": "source_resumed",
    "removed source": "source_removed",
    "added channel": "channel_added",
    "changed channel": "channel_changed",
    "removed channel": "channel_removed",
    "added user": "user_added",
    "disabled user": "user_disabled",
    "enabled user": "user_enabled",
    "changed role": "role_changed",
    "reset password": "password_reset",
    "password": "password_changed",
    "added token": "token_added",
    "revoked token": "token_revoked",
    "set retention": "retention_set",
    "restored a backup": "backup_restored",
}


def to_codes(apps: Any, _: Any) -> None:
    code = models.Case(*(models.When(verb=words, then=models.Value(code)) for words, code in CODES.items()))
    for name in ("History", "Activity"):
        apps.get_model("ledger", name).objects.filter(verb__in=CODES).update(verb=code)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_settings_apart")]

    operations = [
        migrations.RemoveIndex("history", "history_corrections"),
        migrations.RunPython(to_codes),
        migrations.AddIndex(
            "history",
            models.Index(name="history_corrections", fields=["user", "id"], condition=models.Q(verb="correct")),
        ),
    ]
