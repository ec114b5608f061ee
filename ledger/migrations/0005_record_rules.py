"""Gives a record's priority and its ways back columns of their own, and makes its rules constraints."""

from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.db.models import BooleanField, CheckConstraint, ExpressionWrapper, F, Q, Value
from django.db.models.functions import Replace
from django.db.models.lookups import Exact

from ledger.errors import Problem
from ledger.models.fields import FlagField

HEAD_START = timedelta(days=20 * 365)  # 0.1.0 made an urgent record due this long ago.
OPEN = ("retrying", "exhausted", "invalid", "correcting", "unknown")
STATES = ("pending", "sending", "succeeded", *OPEN, "discarded")


def _exactly_when(one: Q, other: Q) -> Q:
    return Q(Exact(ExpressionWrapper(one, BooleanField()), ExpressionWrapper(other, BooleanField())))


def _any(column: str, *values: str) -> Q:
    """Not IN, for which SQLite would build a table of the values for each row that it checks."""
    return Q(*((column, value) for value in values), _connector=Q.OR)


_FINISHED = Q(state__in=("succeeded", "discarded"))
_IN_DOUBT = Q(doubt_since__isnull=False)
_DUE = Q(due_at__isnull=False)
_WAITING = Q(place="waiting")

_RULES = {
    "known_words": _any("state", *STATES)
    & _any("consumer", "", "awaited", "completed", "failed", "silent", "dismissed"),
    "pruned_when_finished": Q(pruned=False) | (_FINISHED & Q(is_open=False)),
    "unknown_is_in_doubt": _IN_DOUBT | ~Q(state="unknown"),
    "doubt_fits_state": ~_IN_DOUBT
    | _any("state", "unknown", "sending", "discarded")
    | Q(state="pending", risk_accepted=True),
    "risk_needs_doubt": Q(risk_accepted=False) | _IN_DOUBT | Q(arrived=True),
    "open_when_failed": _exactly_when(
        Q(is_open=True), _any("state", *OPEN) | Q(state="succeeded", consumer__in=("failed", "silent"))
    ),
    "open_has_cause": Q(is_open=False) | Q(cause__isnull=False, first_failed_at__isnull=False),
    "can_be_restored": _exactly_when(Q(state="discarded"), ~Q(restore_to="")),
    "can_be_handed_back": _exactly_when(Q(state="correcting") | Q(restore_to="correcting"), ~Q(hand_back_to="")),
    "receipt_has_deadline": _exactly_when(Q(consumer="awaited"), Q(receipt_due_at__isnull=False)),
    "due_when_sendable": Q(state="unknown") | _exactly_when(_DUE, Q(state__in=("pending", "retrying")) & ~_WAITING),
    "urgent_is_due": Q(urgent=False) | _DUE,
    "charged_for_attempts": Q(charged__lte=F("attempts")),
    "place_fits_state": Q(place="") | _exactly_when(Q(place="out"), _FINISHED | Q(group_key="")),
    "waiting_is_not_sent": ~_WAITING | (~_DUE & ~Q(state="sending")),
}
CONSTRAINTS = [CheckConstraint(name=f"record_{name}", condition=rule) for name, rule in _RULES.items()]


def fill_columns(apps: Any, _: Any) -> None:
    records = apps.get_model("ledger", "Record").objects
    records.filter(due_at__lt=F("created_at") - HEAD_START / 2).update(urgent=True, due_at=F("updated_at"))
    # `hand_back_to` still holds 0.1.0's stack of states, such as "correcting invalid".
    discarded = records.filter(state="discarded")
    discarded.exclude(hand_back_to__startswith="correcting ").update(restore_to=F("hand_back_to"), hand_back_to="")
    discarded.filter(hand_back_to__startswith="correcting ").update(
        restore_to="correcting", hand_back_to=Replace("hand_back_to", Value("correcting "), Value(""))
    )
    if damaged := list(records.exclude(*_RULES.values()).values_list("event_id", flat=True)[:5]):
        raise Problem(
            f"The ledger cannot be upgraded, as these records contradict themselves: {', '.join(damaged)}. "
            "Go back to your backup, where `batchops verify` of 0.1.0 says what is wrong."
        )


def add_constraints(apps: Any, editor: Any) -> None:
    record = apps.get_model("ledger", "Record")
    if editor.connection.vendor != "sqlite":
        for constraint in CONSTRAINTS:
            editor.add_constraint(record, constraint)
        return
    # SQLite copies the table to add a constraint, and one copy gets them all. The copy forgets how far the IDs
    # have run, and places in groups come from the same series.
    with editor.connection.cursor() as cursor:
        reached = cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = 'ledger_record'").fetchone()
    editor.add_constraint(record, CONSTRAINTS[0])
    if reached:
        editor.execute("UPDATE sqlite_sequence SET seq = %s WHERE name = 'ledger_record'", reached)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_event_codes")]

    operations = [
        migrations.RenameField("record", "prior_state", "hand_back_to"),
        migrations.SeparateDatabaseAndState(
            # By hand, as Django would copy SQLite's table for each.
            database_operations=[
                migrations.RunSQL("ALTER TABLE ledger_record ADD COLUMN restore_to text NOT NULL DEFAULT ''"),
                migrations.RunSQL("ALTER TABLE ledger_record ADD COLUMN urgent boolean NOT NULL DEFAULT false"),
            ],
            state_operations=[
                migrations.AddField("record", "restore_to", models.TextField(default="")),
                migrations.AddField("record", "urgent", FlagField(default=False)),
                # SQLite's copy of the table, in `add_constraints`, respells the conditions of its indexes.
                migrations.AlterField("record", "is_open", FlagField(default=False)),
                migrations.AlterField("rejection", "pruned", FlagField(default=False)),
                *(migrations.AddConstraint("record", constraint) for constraint in CONSTRAINTS),
            ],
        ),
        migrations.RunPython(fill_columns),
        migrations.AddIndex(
            "record",
            models.Index(name="record_urgent", fields=["destination", "due_at", "id"], condition=Q(urgent=True)),
        ),
        migrations.RunPython(add_constraints),
        migrations.RemoveIndex("rejection", "rejection_closed"),
        migrations.AddIndex(
            "rejection",
            models.Index(
                name="rejection_closed", fields=["resolved_at"], condition=Q(resolved_at__isnull=False, pruned=False)
            ),
        ),
    ]
