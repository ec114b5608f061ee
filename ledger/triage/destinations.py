"""Adding, changing, pausing and resuming destinations."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from django import forms
from django.db import IntegrityError, transaction
from django.utils import timezone

from ledger.delivery import health
from ledger.errors import Problem
from ledger.models import Activity, Destination, Record, State, Tally
from ledger.providers import provider_class
from ledger.providers.base import TargetError
from ledger.roles import Actor
from ledger.triage.policy import PolicyForm

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def clean(form_classes: tuple[type[forms.Form], ...], given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks settings against forms. One that is not given, or is given empty, takes its default."""
    fields = {name: field for form in form_classes for name, field in form.base_fields.items()}
    data = {name: field.initial for name, field in fields.items()}
    for name, value in given.items():
        if name not in fields:
            close = get_close_matches(name, fields, 1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(fields)}."
            raise Problem(f"There is no setting called '{name}'. {hint}")
        if value in ("", None):
            continue
        if isinstance(fields[name], forms.BooleanField):  # A checkbox takes any word, even "no", for yes.
            if str(value).lower() not in SWITCH:
                raise Problem(f"{name}: Give true or false.")
            value = SWITCH[str(value).lower()]
        data[name] = value
    bound = [form(data) for form in form_classes]
    errors = [
        str(error) if name == "__all__" else f"{name}: {error}"
        for form in bound
        for name, listed in form.errors.items()
        for error in listed
    ]
    if errors:
        raise Problem(" ".join(errors))
    return {name: value for form in bound for name, value in form.cleaned_data.items()}


def add(name: str, kind: str, settings: Mapping[str, Any], actor: Actor) -> Destination:
    actor.require("admin")
    if not NAME.fullmatch(name):
        raise Problem(
            "A name has up to 64 letters, digits, hyphens and underscores, and starts with a letter or digit."
        )
    destination = _inspected(Destination(name=name, kind=kind, settings=_clean(kind, settings)))
    try:
        with transaction.atomic():
            destination.save()
            Activity.log(actor, "added destination", f"Added {name} ({kind})", destination=destination)
    except IntegrityError:
        raise Problem(f"There is already a destination called '{name}'.") from None
    return destination


def change(destination: Destination, settings: Mapping[str, Any], actor: Actor) -> Destination:
    """Sets the settings given, and keeps the rest."""
    actor.require("admin")
    old, new = destination.settings, _clean(destination.kind, destination.settings | dict(settings))
    changed = [name for name in new if new[name] != old.get(name)]
    draft = Destination(name=destination.name, kind=destination.kind, settings=new, facts=destination.facts)
    # The policy can be changed while the provider is down, which is when that is most needed.
    if set(changed) - set(PolicyForm.base_fields) or "receipts" in changed:
        draft = _inspected(draft)
    with transaction.atomic():
        destination = Destination.objects.select_for_update().get(pk=destination.pk)
        if destination.settings != old:
            raise Problem("Someone else has just changed this destination. Look again, and repeat your change.")
        _check_change(destination, draft, changed)
        probe_at = destination.held_at and timezone.now()
        Destination.objects.filter(pk=destination.pk).update(settings=new, facts=draft.facts, probe_at=probe_at)
        if changed:
            what = ", ".join(
                name if name == "schema" else f"{name} from {old.get(name)!r} to {new[name]!r}" for name in changed
            )
            Activity.log(actor, "changed destination", f"Changed {destination}: {what}", destination=destination)
    return Destination.objects.get(pk=destination.pk)


def test(destination: Destination) -> Destination:
    """Asks the provider about the target again, and keeps what it says, such as a new size limit."""
    draft = _inspected(Destination(kind=destination.kind, settings=destination.settings, facts=destination.facts))
    _check_change(destination, draft, [])
    Destination.objects.filter(pk=destination.pk, settings=destination.settings).update(facts=draft.facts)
    return Destination.objects.get(pk=destination.pk)


@transaction.atomic
def pause(destination: Destination, actor: Actor, reason: str = "") -> None:
    actor.require("operator")
    if Destination.objects.filter(pk=destination.pk, paused_at=None).update(
        paused_at=timezone.now(), paused_by=actor.name
    ):
        Activity.log(actor, "paused", f"Paused {destination}", reason, destination=destination)


@transaction.atomic
def resume(destination: Destination, actor: Actor, reason: str = "") -> None:
    """Ends a pause, and has a hold probed at once. It also vouches for the settings, against refused records."""
    actor.require("operator")
    destination, now = Destination.objects.select_for_update().get(pk=destination.pk), timezone.now()
    if destination.paused_at or destination.held_at:
        destination.paused_at, destination.paused_by = None, ""
        if destination.held_at:
            destination.probe_at, destination.probes = now, 0
            destination.refused_records, destination.cleared_at = 0, now
        destination.save(update_fields=["paused_at", "paused_by", *health.FIELDS])
        Activity.log(actor, "resumed", f"Resumed {destination}", reason, destination=destination)


def unknowns_in_words(destination: Destination) -> str:
    """What happens here to a record whose reply is lost, and what else could."""
    contract, policy = destination.provider.contract, destination.policy
    opening = "If a reply is lost, its records are unknown."
    if policy.on_unknown == "resend":
        return (
            f"{opening} They are resent by themselves, so the consumer must ignore repeats; on_unknown=hold stops that."
        )
    if contract.resend_window:
        return (
            f"{opening} They are resent by themselves while the destination is sure to ignore a repeat, "
            "and after that they wait for a person."
        )
    evidence = "it is found at the destination" if contract.can_find else "its consumer's receipt comes"
    waits = f"until {evidence} or a person decides" if contract.can_find or policy.receipts else "for a person"
    ways = ["`batchops settle` takes the event IDs that the consumer saw"]
    if contract.carries_receipts:
        ways += ["a FIFO queue or topic makes a resend safe"]
        ways += [] if policy.receipts else ["receipts=true lets the consumer settle them"]
    ways += ["on_unknown=resend resends them, if the consumer ignores repeats"]
    return f"{opening} Each waits {waits}, as a resend could duplicate it. Alternatives: {'; '.join(ways)}."


def _clean(kind: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return clean((provider_class(kind).Settings, PolicyForm), settings)


def _inspected(draft: Destination) -> Destination:
    try:
        facts = draft.provider.inspect()
    except TargetError as error:
        if not error.forbidden:
            raise Problem(f"The target could not be checked: {error}") from None
        facts = draft.facts  # Credentials that may only send are enough.
    draft = Destination(name=draft.name, kind=draft.kind, settings=draft.settings, facts=facts)
    if draft.policy.receipts and not draft.provider.contract.carries_receipts:
        raise Problem(f"A destination of kind {draft.kind} has nowhere to carry a receipt token.")
    return draft


def _check_change(destination: Destination, draft: Destination, changed: list[str]) -> None:
    counts, provider = Tally.totals(Tally.STATE, destination=destination), destination.provider
    if not counts:
        return
    if fixed := [name for name in changed if name in ("id_field", *provider.fixed_settings)]:
        raise Problem(f"{fixed[0]} cannot change once a destination has records. Add a new destination.")
    if provider.contract.ordered != draft.provider.contract.ordered:
        raise Problem("Whether a destination keeps order cannot change once it has records. Add a new destination.")
    if moved := [name for name in changed if name in provider.target_settings]:
        if not destination.paused_at:
            raise Problem(f"Pause {destination} before you change {moved[0]}.")
        resending = Record.objects.filter(destination=destination, due_at__isnull=False, doubt_since__isnull=False)
        if counts[State.SENDING] or counts[State.UNKNOWN] or resending.exists():
            raise Problem(f"{moved[0]} cannot change while records are being sent or are in doubt. Settle them first.")
