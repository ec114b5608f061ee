"""The settings that every destination has, as the command line and the page both take them."""

import re
from typing import Any

from django import forms

from ledger import schemas
from ledger.errors import Problem
from ledger.models import Policy

DEFAULTS = Policy()
UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Seconds(forms.FloatField):
    """A number of seconds, or a time with its unit, such as 30m or 4h."""

    widget = forms.TextInput
    default_error_messages = {"invalid": "Give a number of seconds, or a time such as 500ms, 30m, 4h or 2d."}

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, int | float):
            return value
        unit = next((unit for unit in ("d", "h", "m") if value and value % UNITS[unit] == 0), "s")
        return f"{value / UNITS[unit]:f}".rstrip("0").rstrip(".") + unit

    def to_python(self, value: Any) -> Any:
        match = re.fullmatch(r"\s*([\d.]+)\s*(ms|s|m|min|h|d)\s*", str(value))
        number = super().to_python(match[1] if match else value)
        return number * UNITS[match[2]] if match and number else number


class PolicyForm(forms.Form):
    id_field = forms.CharField(
        label="ID field", required=False, help_text="The field that holds the event ID. Empty means id or event_id."
    )
    reference_field = forms.CharField(
        required=False, help_text="The field that people know a record by, such as an order number."
    )
    max_attempts = forms.IntegerField(
        initial=DEFAULTS.max_attempts, min_value=1, max_value=1000, help_text="The first one included."
    )
    backoff = Seconds(
        initial=DEFAULTS.backoff,
        min_value=0,
        max_value=86400,
        help_text="Seconds before the first retry. Each wait then doubles, up to five minutes.",
    )
    timeout = Seconds(
        initial=DEFAULTS.timeout, min_value=0.05, max_value=300, help_text="Seconds to connect, and again to reply."
    )
    concurrency = forms.IntegerField(
        initial=DEFAULTS.concurrency, min_value=1, max_value=256, help_text="Calls in flight in each worker process."
    )
    rate = forms.FloatField(
        required=False, min_value=0.001, help_text="Records a second over all workers. Empty means no limit."
    )
    linger = Seconds(
        initial=DEFAULTS.linger, min_value=0, max_value=60, help_text="Seconds that a part-filled batch waits for more."
    )
    on_unknown = forms.ChoiceField(
        label="When a write may have landed",
        initial=DEFAULTS.on_unknown,
        choices=[("hold", "Hold it until there is evidence"), ("resend", "Resend it: the consumer ignores repeats")],
        error_messages={"invalid_choice": "Choose hold or resend."},
    )
    deadline = Seconds(
        initial=DEFAULTS.deadline,
        min_value=0.1,
        max_value=365 * 86400,
        help_text="How long until an open failure, or a missing receipt, is overdue: seconds, or a time such as 4h.",
    )
    receipts = forms.BooleanField(required=False, help_text="The consumer reports what it finished.")
    schema = forms.CharField(
        required=False, widget=forms.Textarea, help_text="A JSON Schema that every payload must meet."
    )

    def clean_schema(self) -> str:
        schema: str = self.cleaned_data["schema"]
        try:
            if schema:
                schemas.validator(schema)
        except Problem as problem:
            raise forms.ValidationError(str(problem)) from None
        return schema
