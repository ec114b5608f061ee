"""Bulk actions: preview one, start it, and read each record's result."""

from datetime import datetime
from typing import Annotated, Literal

from django.db.models import F, QuerySet
from msgspec import Meta, Struct, field

from ledger import actions, models
from ledger.accounts import users
from ledger.api.endpoints import Request, at_least, endpoint
from ledger.api.lookups import numbered, record_ids
from ledger.api.paging import USUAL_LIMIT, Cursor, Limit, Page, page, shaped
from ledger.errors import Problem
from ledger.queries.filters import Filters
from ledger.roles import Actor
from ledger.text import plural, storable
from ledger.transitions.verbs import CORRECT, TAKE, VERBS

Status = models.Action.Status

# A correction needs payloads, and a token can own no record.
OFFERED = tuple(name for name, verb in VERBS.items() if verb not in (CORRECT, TAKE))


class Choice(Struct, forbid_unknown_fields=True, kw_only=True):
    """Either the filters of GET /records, which default to open failures here, or a destination and event IDs."""

    filters: dict[str, str | int] | None = None
    destination: str | None = None
    event_ids: list[str] | None = None

    def records(self, actor: Actor) -> tuple[QuerySet[models.Record], str]:
        """With a description that anyone may read."""
        if self.filters is not None and self.destination is None and self.event_ids is None:
            if empty := [name for name, value in self.filters.items() if value == ""]:
                raise Problem(f"The filter '{storable(empty[0], 40)}' is empty. Give it a value, or leave it out.")
            filters = Filters.parse({name: str(value) for name, value in self.filters.items()}, actor)
            return filters.records(), filters.describe()
        if self.filters is None and self.destination and self.event_ids:
            ids = set(record_ids(models.Destination.named(self.destination), self.event_ids))
            return models.Record.objects.filter(id__among=ids), f"{plural(len(ids), 'record')} of {self.destination}"
        raise Problem("Choose the records either with 'filters', or with 'destination' and 'event_ids'.")


class NewAction(Choice):
    verb: Annotated[str, Meta(description=f"One of: {', '.join(OFFERED)}.")]


class Pace(Struct, forbid_unknown_fields=True):
    """A careful action tries 20 records, goes on at `rate` a second, and halts if failures return."""

    careful: bool | None = None
    rate: int | None = None


class Start(Pace):
    reason: str = ""
    owner: Annotated[str | None, Meta(description="For assign: a user's name, or null for nobody.")] = None


class Action(Struct):
    """total = done + skipped + left. `succeeded` and `failed` count what a careful action has seen become of them."""

    id: int
    verb: str
    description: str
    status: Literal["preview", "running", "halted", "done", "cancelled"]
    summary: str
    actor: str
    reason: str | None
    total: int
    done: int
    skipped: int
    left: int
    skips: dict[str, int]
    careful: bool
    rate: int | None
    succeeded: int
    failed: int
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class Result(Struct):
    destination: str
    event_id: str
    result: Literal["done", "failed", "skipped", "waiting"]
    why: str | None = field(name="reason")
    state: str


def described(action: models.Action, actor: Actor) -> Action:
    status = Status.CANCELLED if action.status == Status.EXPIRED else action.status
    summary, skips = actions.in_words(action, actor), dict(actions.skips(action, actor))
    return shaped(Action, action, status=str(status), summary=summary, skips=skips)


@endpoint("POST /actions", at_least("support"))
def preview_action(request: Request, body: NewAction) -> Action:
    """Preview an action.

    This freezes the set of records, and says which would be skipped and why. Nothing changes until it is started.
    """
    if body.verb not in OFFERED:
        raise Problem(f"There is no verb '{storable(body.verb, 40)}'. Choose from: {', '.join(OFFERED)}.")
    records, description = body.records(request.auth)
    return described(actions.preview(VERBS[body.verb], records, request.auth, description), request.auth)


@endpoint("GET /actions", at_least("viewer"))
def list_actions(request: Request, cursor: Cursor = "", limit: Limit = USUAL_LIMIT) -> Page[Action]:
    """List the actions that were started, newest first."""
    rows = models.Action.objects.filter(started_at__isnull=False)
    return page(rows, ["-id"], cursor, limit, lambda found: [described(row, request.auth) for row in found])


@endpoint("GET /actions/{id}", at_least("viewer"))
def get_action(request: Request, id: int) -> Action:
    """One action, with its progress."""
    return described(_action(id), request.auth)


@endpoint("GET /actions/{id}/results", at_least("viewer"))
def list_results(
    request: Request, id: int, result: str = "", cursor: Cursor = "", limit: Limit = USUAL_LIMIT
) -> Page[Result]:
    """Each record's result, and its state now."""
    rows = actions.results(_action(id), request.auth, result).annotate(
        destination=F("record__destination__name"), event_id=F("record__event_id"), state=F("record__state")
    )
    return page(rows, ["record_id"], cursor, limit, lambda found: [shaped(Result, row) for row in found])


@endpoint("POST /actions/{id}/start", at_least("support"))
def start_action(request: Request, id: int, body: Start) -> Action:
    """Start a previewed action.

    A small one is done on return, and workers take a large one. One that sends more than 100 records, or more than
    20 corrections, is careful unless told otherwise. Starting it again changes nothing.
    """
    owner = Actor.of(users.named(body.owner)) if body.owner else None
    action = actions.start(_action(id), request.auth, body.reason, careful=body.careful, rate=body.rate, owner=owner)
    return described(action, request.auth)


@endpoint("POST /actions/{id}/cancel", at_least("support"))
def cancel_action(request: Request, id: int) -> Action:
    """Cancel an action. What it has done stays done."""
    return described(actions.cancel(_action(id), request.auth), request.auth)


@endpoint("POST /actions/{id}/resume", at_least("support"))
def resume_action(request: Request, id: int, body: Pace) -> Action:
    """Let a halted action go on.

    It starts with a new trial, unless `careful` is false.
    """
    action = actions.go_on(_action(id), request.auth, careful=body.careful is not False, rate=body.rate)
    return described(action, request.auth)


def _action(pk: int) -> models.Action:
    return numbered(models.Action.objects.exclude(status__in=(Status.FREEZING, Status.EXPIRED)), pk)
