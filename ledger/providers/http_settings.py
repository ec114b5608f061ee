"""The form on which an admin declares the contract of an HTTP batch API."""

import re
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit

from django import forms

from ledger.errors import Flaw
from ledger.providers import checks, fields

# Other variables, such as the database's address, must be out of the reach of whoever edits a destination.
SECRET_PREFIX = "BATCHOPS_HTTP_"
PLACEHOLDER = re.compile(r"\$(records|payload|id|event_id|key)\b")
USUAL_SUCCESS = "ok, success, succeeded, accepted, created, 200, 201, 202, 204"
HEADER_NAME = r"[A-Za-z0-9_-]+"
OUR_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
_SECRET_NAME = re.compile(r"auth|cookie|token|secret|passw|signature|^sig$|(^|[-_]|api)key$", re.IGNORECASE)
_KEEP_SECRET = f"looks like a secret, and settings are stored and shown. Put it in a {SECRET_PREFIX}… variable."


def _text(label: str, help_text: str, initial: str = "", required: bool = False) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, initial=initial, required=required, max_length=2000)


class HttpSettings(forms.Form):
    url = fields.UrlField(label="URL", help_text="Where each batch is posted as JSON.")
    envelope = _text(
        "Request", 'JSON in which $records stands for the list, such as {"events": $records}', "$records", True
    )
    entry = _text(
        "Each entry",
        'JSON with $payload and any of $id (its entry ID), $event_id and $key, such as {"id": $id, "data": $payload}',
        "$payload",
        True,
    )
    max_entries = forms.IntegerField(label="Most records in a request", initial=100, min_value=1, max_value=1000)
    max_bytes = forms.IntegerField(label="Most bytes in a request", initial=1_048_576, min_value=100, max_value=2**24)
    results = _text("List of results", "Its field in the reply, such as data.results. If empty, the reply is the list.")
    matching = forms.ChoiceField(
        label="Results are matched",
        choices=[("id", "By ID"), ("position", "By position")],
        initial="id",
        help_text="The ID is $id if the entry has one, and otherwise the event ID.",
    )
    unlisted = forms.ChoiceField(
        label="A record that the results leave out",
        choices=[("unknown", "Is unknown"), ("succeeded", "Has succeeded")],
        initial="unknown",
        help_text="Choose succeeded only if the API stores the good records and lists the bad ones alone.",
    )
    result_id = _text("A result's ID field", "For matching by ID.", "id", True)
    result_code = _text("A result's code field", "It may hold text, a number, or true and false.", "status", True)
    result_message = _text("A result's message field", "Shown with a failure.", "message")
    success_codes = _text("Codes that mean success", f"With commas between. If empty: {USUAL_SUCCESS}")
    retryable_codes = _text("Codes worth retrying", "The record was not stored, and may be later.", "429, 503")
    unknown_codes = _text(
        "Codes that leave doubt",
        "The record may have been stored. Once you list the codes for success, any other word is permanent.",
        "500, 502, 504",
    )
    retryable_statuses = fields.pattern_field(
        r"[45]\d\d(\s*,\s*[45]\d\d)*",
        "Give HTTP statuses from 400 to 599, with commas between.",
        label="HTTP statuses worth retrying",
        required=False,
        help_text="Besides 429: those with which the API promises that it stored nothing of the request.",
    )
    resend_window = forms.IntegerField(
        label="Seconds for which a repeated $key is ignored",
        initial=0,
        min_value=0,
        help_text="If the API treats $key as an idempotency key, unknown records are resent within this time.",
    )
    key_header = fields.pattern_field(
        HEADER_NAME,
        "Give a header's name.",
        label="Header for $key",
        required=False,
        help_text="Such as Idempotency-Key, for an API that takes its key there. Each request then holds one record.",
    )
    headers = _text("Extra headers", "Such as: X-Tenant=acme, X-Version=2. Never a secret.")
    secret_env = fields.pattern_field(
        rf"{SECRET_PREFIX}[A-Z0-9_]+",
        f"Give the name of an environment variable that starts with {SECRET_PREFIX}, not the secret itself.",
        label="Environment variable with the secret",
        required=False,
        help_text=f"Such as {SECRET_PREFIX}CRM. It holds the header's whole value, such as: Bearer abc123",
    )
    secret_header = fields.pattern_field(
        HEADER_NAME, "Give a header's name.", label="Header for the secret", initial="Authorization"
    )

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        for name, _ in parse_qsl(urlsplit(url).query):
            if _SECRET_NAME.search(name):
                raise forms.ValidationError(f"'{name}' {_KEEP_SECRET}")
        return url

    def clean_envelope(self) -> str:
        return _checked(self.cleaned_data["envelope"], "records", ())

    def clean_entry(self) -> str:
        return _checked(self.cleaned_data["entry"], "payload", ("id", "event_id", "key"))

    def clean_success_codes(self) -> str:
        text: str = self.cleaned_data["success_codes"]
        if text and not codes(text):
            raise forms.ValidationError("Give at least one code.")
        return text

    def clean_headers(self) -> str:
        text: str = self.cleaned_data["headers"]
        for name, value in fields.pairs(text).items():
            if not re.fullmatch(HEADER_NAME, name) or name.lower() in OUR_HEADERS or not fits_header(value):
                raise forms.ValidationError(f"The header '{name}' cannot be sent as it is written.")
            if "idempotency" in name.lower() or PLACEHOLDER.search(value):
                raise forms.ValidationError(f"These headers never vary. For an idempotency key, set key_header={name}.")
            if _SECRET_NAME.search(name):
                raise forms.ValidationError(f"'{name}' {_KEEP_SECRET}")
        return text

    def clean(self) -> None:
        data = self.cleaned_data
        if self.errors:
            return
        if data["resend_window"] and not (data["key_header"] or "key" in PLACEHOLDER.findall(data["entry"])):
            self.add_error("resend_window", "A resend is safe only if each entry carries $key, or with key_header.")
        if data["key_header"].lower() in (*OUR_HEADERS, data["secret_header"].lower()):
            self.add_error("key_header", "That header has another use.")
        elif data["key_header"] and data["max_entries"] > 1:
            why = "A header's key covers a whole request, and a record may be resent in other company."
            self.add_error("key_header", f"{why} Set max_entries=1, or put $key in each entry.")
        if data["unlisted"] == "succeeded" and data["matching"] != "id":
            self.add_error("unlisted", "A list of errors alone can only be matched by ID.")
        if data["secret_env"] and not _is_private(data["url"]):
            self.add_error("url", "A secret is sent only over https://, or to this machine.")
        if len(data["envelope"].encode()) + len(data["entry"].encode()) >= data["max_bytes"]:
            self.add_error("max_bytes", "That leaves no room for a record.")
        listed = [codes(data[name]) for name in ("success_codes", "retryable_codes", "unknown_codes")]
        if twice := listed[0] & (listed[1] | listed[2]) | listed[1] & listed[2]:
            self.add_error(None, f"The code '{min(twice)}' is in two of the lists of codes.")


def codes(text: str | None) -> set[str]:
    return {code.lower() for code in fields.items(text)}


def fits_header(value: str) -> bool:
    return value.isascii() and value.isprintable()


def _checked(template: str, needed: str, optional: tuple[str, ...]) -> str:
    names = PLACEHOLDER.findall(template)
    if names.count(needed) != 1:
        raise forms.ValidationError(f"Use ${needed} exactly once.")
    if stray := set(names) - {needed, *optional}:
        raise forms.ValidationError(f"${min(stray)} cannot be used here.")
    try:
        checks.json_bytes(PLACEHOLDER.sub(lambda found: '["x"]' if found[1] == needed else '"x"', template))
    except Flaw:
        raise forms.ValidationError("This is not JSON. Write each $name as a value, without quotes.") from None
    return template


def _is_private(url: str) -> bool:
    parts = urlsplit(url)
    try:
        return parts.scheme == "https" or parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False
