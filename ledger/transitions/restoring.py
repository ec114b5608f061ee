"""The transition for a restored backup: each record that may have gone out since the backup is put in doubt."""

from collections.abc import Sequence

from django.db import transaction

from ledger.models import Event, Record, State
from ledger.roles import Actor
from ledger.transitions.change import Change

CODE = "Restored"
MESSAGE = "The ledger was restored from a backup, and this record may have gone out after that backup was taken."


@transaction.atomic
def doubt(ids: Sequence[int], actor: Actor) -> int:
    """Puts the records in doubt, and returns how many it made `unknown`. None of them may be `sending`."""
    change, count = Change(actor=actor), 0
    rows = change.lock(ids)
    last_known = dict(Record.objects.filter(id__among=ids).values_list("id", "updated_at"))
    for row in rows:
        closed = row.state == State.DISCARDED
        waiting = row.state == State.UNKNOWN and row.error_code == CODE and not row.due_at
        if row.state in (State.SUCCEEDED, State.SENDING) or row.pruned or waiting or (closed and row.doubt_since):
            continue
        was = f"In the backup it was {row.state}. {row.error_message}".strip()
        # The doubt dates from the record's last change: a deduplication window runs from the earliest possible write.
        row.doubt_since = row.doubt_since or last_known[row.id]
        # No due time, so that not even on_unknown=resend sends a record that was since corrected or discarded.
        row.due_at, row.risk_accepted = None, False
        row.blame(CODE, MESSAGE)
        if closed:
            row.restore_to = State.UNKNOWN
        else:
            row.state = State.UNKNOWN
            count += 1
        change.log(row, Event.PUT_IN_DOUBT, f"{MESSAGE} {was}")
    change.save()
    return count
