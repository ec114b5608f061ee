"""A backup knows nothing of what went out after it was taken, so whatever it could still send is in doubt."""

from collections.abc import Sequence

from django.db import transaction

from ledger.models import Event, Record, State
from ledger.roles import Actor
from ledger.transitions.change import Change

CODE = "Restored"
MESSAGE = "The ledger was restored from a backup, and this record may have gone out after that backup was taken."


@transaction.atomic
def doubt(ids: Sequence[int], actor: Actor) -> int:
    """Returns how many became unknown for this reason. None of the records may be `sending`."""
    change, count = Change(actor=actor), 0
    rows = change.lock(ids)
    last_known = dict(Record.objects.filter(id__among=ids).values_list("id", "updated_at"))
    for row in rows:
        closed = row.state == State.DISCARDED
        waiting = row.state == State.UNKNOWN and row.error_code == CODE and not row.due_at
        if row.state in (State.SUCCEEDED, State.SENDING) or row.pruned or waiting or (closed and row.doubt_since):
            continue
        was = f"In the backup it was {row.state}. {row.error_message}".strip()
        # Not from now: a deduplication window must be measured from the earliest write that there can have been.
        row.doubt_since = row.doubt_since or last_known[row.id]
        # With no due time nothing resends it, not even on_unknown=resend: it may have been corrected or discarded.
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
