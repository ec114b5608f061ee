"""Stands in for a kind whose package has gone, so that its destination is held and its records can still be seen."""

from collections.abc import Sequence
from typing import Any

from django import forms

from ledger.providers.base import Contract, Entry, Message, Provider, Reply, Result, TargetError, Verdict

GONE = Result(
    Verdict.FAULT, "KindMissing", "The package for this kind of destination cannot be loaded. Install it, and restart."
)


class Missing(Provider):
    label = "Not installed"
    Settings = forms.Form
    target_settings = ("",)

    def declare(self) -> Contract:
        return Contract("None", 1, 0, 0, "ID", ordered=bool(self.settings.get("group_field")))

    def inspect(self) -> dict[str, Any]:
        raise TargetError(GONE)

    def prepare(self, message: Message) -> Entry:
        raise TargetError(GONE)

    def send(self, entries: Sequence[Entry]) -> Reply:
        return Reply(failure=GONE)
