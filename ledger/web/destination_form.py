"""The form for a destination, made from its kind's settings and the policy."""

from typing import Any

import msgspec
from django import forms
from django.forms.utils import ErrorDict
from django.http import QueryDict

from ledger.destinations import manage
from ledger.destinations.policy import PolicyForm
from ledger.errors import Problem
from ledger.models import Destination, Tally
from ledger.providers import provider_class
from ledger.transitions.causes import digest

RECORD_SETTINGS = ("id_field", "reference_field", "schema")
FAILURE_SETTINGS = ("on_unknown", "deadline", "receipts")


class DestinationForm(forms.Form):
    """Only shows and collects: `destinations` does the checking, as it does for the command line."""

    def __init__(self, data: QueryDict | None, kind: str, destination: Destination | None = None) -> None:
        super().__init__(data, initial=dict(destination.settings) if destination else {})
        self.destination, self.provider = (
            destination,
            type(destination.provider) if destination else provider_class(kind),
        )
        self.own, self.policy = self.provider.Settings().fields, PolicyForm().fields
        self.fields |= self.own | self.policy
        for name, field in self.fields.items():
            field.widget.attrs |= {"spellcheck": "false", "autocapitalize": "off"}
            if field.initial not in (None, "") and isinstance(field.widget, forms.TextInput | forms.NumberInput):
                field.required = False  # Left empty, it takes its default.
                field.widget.attrs["placeholder"] = field.prepare_value(field.initial)
            if isinstance(self.initial.get(name), float) and self.initial[name].is_integer():
                self.initial[name] = int(self.initial[name])
        self.fields["schema"].widget.attrs |= {"rows": 4, "class": "mono"}
        if destination:
            self.fields["seen"] = forms.CharField(widget=forms.HiddenInput, initial=_version(destination))
            self._lock_fixed(destination)
        else:
            self.fields["name"] = forms.CharField(
                help_text="For commands and the API, such as orders. It cannot change."
            )

    def full_clean(self) -> None:
        self._errors, self.cleaned_data = ErrorDict(), {}

    def sections(self) -> dict[str, list[forms.BoundField]]:
        sending = [name for name in self.policy if name not in RECORD_SETTINGS + FAILURE_SETTINGS]
        names = {
            "Target": [*([] if self.destination else ["name"]), *self.own],
            "Records": RECORD_SETTINGS,
            "Failures": FAILURE_SETTINGS,
            "Sending": sending,
        }
        return {heading: [self[name] for name in listed] for heading, listed in names.items()}

    def settings(self) -> dict[str, Any]:
        if self.destination and self["seen"].data != _version(self.destination):
            raise Problem("Someone else has changed this destination since you opened it. Reload, and try again.")
        given = {name: self[name].data for name, field in (self.own | self.policy).items() if not field.disabled}
        # Browsers send every line break as CRLF.
        return {name: value.replace("\r\n", "\n") if isinstance(value, str) else value for name, value in given.items()}

    def _lock_fixed(self, destination: Destination) -> None:
        if Tally.totals(Tally.STATE, subject=0, destination=destination):
            for name in self.fields.keys() & manage.fixed_settings(destination):
                self.fields[name].disabled = True
                self.fields[name].help_text = "Fixed, now that the destination has records."


def _version(destination: Destination) -> str:
    return str(digest(msgspec.json.encode(destination.settings, order="sorted").decode()))
