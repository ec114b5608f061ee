"""Support's queue, and new payloads. A correction is previewed here, and then started like any other action."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated

from msgspec import Meta, Struct

from ledger import actions, models
from ledger.api.actions import Action, Choice, described
from ledger.api.endpoints import Request, at_least, endpoint
from ledger.api.lookups import destination_named, record_ids
from ledger.api.paging import USUAL_LIMIT, Cursor, Limit, Page
from ledger.api.records import records_page
from ledger.corrections import queue, rules, subjects, values
from ledger.db.steps import by_size
from ledger.errors import Problem
from ledger.queries.export import Exported
from ledger.text import plural
from ledger.transitions.verbs import CORRECT, STALE


class Correction(Struct, forbid_unknown_fields=True):
    event_id: str
    payload: Annotated[str, Meta(description="The whole new payload's exact text, as a string.")]
    revision: Annotated[int | None, Meta(description="The one that was edited. It is skipped if there is a newer.")] = (
        None
    )


class Fix(Choice):
    field: str
    operation: Annotated[str, Meta(description=f"One of: {', '.join(rules.OPERATIONS)}.")]
    value: Annotated[str, Meta(description="To set, or to put in place of `find`.")] = ""
    find: str = ""
    kind: Annotated[str, Meta(description=f"To convert to. One of: {', '.join(values.KINDS)}.")] = ""


@endpoint("GET /corrections", at_least("support"))
def list_corrections(
    request: Request, destination: str = "", cursor: Cursor = "", limit: Limit = USUAL_LIMIT
) -> Page[Exported]:
    """List the records that are with support, oldest failure first."""
    return records_page(queue.filters("all", request.auth, destination=destination), cursor, limit)


@endpoint("POST /destinations/{name}/corrections", at_least("support"))
def preview_corrections(request: Request, name: str, body: list[Correction]) -> Action:
    """Preview new payloads for failed records.

    Each is checked as the editor checks it. Nothing changes until the action is started.
    """
    event_ids = [each.event_id for each in body]
    ids = record_ids(destination_named(name), event_ids)
    for event_id, times in Counter(event_ids).most_common(1):
        if times > 1:
            raise Problem(f"The event ID '{event_id}' is given more than once.")
    items = _items(dict(zip(ids, body, strict=True)))
    action = actions.preview(CORRECT, items, request.auth, f"{plural(len(ids), 'new payload')} for {name}")
    return described(action, request.auth)


@endpoint("POST /corrections/rule", at_least("support"))
def preview_rule(request: Request, body: Fix) -> Action:
    """Preview one fix for many records.

    It sets, replaces in, trims, converts or removes a field. Nothing changes until the action is started.
    """
    rule = rules.Rule(body.field, body.operation, body.value, body.find, body.kind)
    records, description = body.records(request.auth)
    return described(rules.preview(rule, records, request.auth, description).finish(), request.auth)


def _items(corrections: Mapping[int, Correction]) -> Iterator[actions.Item]:
    for step in by_size(models.Record.objects.filter(id__among=corrections)):
        found = subjects.load(step)
        for pk in step:
            if not (subject := found.get(pk)):
                yield actions.Item(pk, skip=subjects.PRUNED)
            elif corrections[pk].revision not in (None, subject.row.revision):
                yield subject.skip(STALE)
            else:
                yield subject.propose(corrections[pk].payload)
