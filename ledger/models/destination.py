"""Where records go, under which policy, and how that is going."""

from functools import cached_property, lru_cache

import msgspec
from django.db import models

from ledger.errors import Problem
from ledger.providers import provider_class
from ledger.providers.base import Provider
from ledger.providers.missing import Missing
from ledger.text import storable


class Policy(msgspec.Struct, frozen=True):
    """The settings that every destination has. Times are in seconds."""

    id_field: str = ""
    reference_field: str = ""
    max_attempts: int = 8
    backoff: float = 1
    timeout: float = 10
    concurrency: int = 32
    rate: float | None = None
    linger: float = 0.05
    on_unknown: str = "hold"
    schema: str = ""  # As text, so that its numbers stay exact.
    deadline: float = 4 * 3600
    receipts: bool = False


class Destination(models.Model):
    name = models.SlugField(max_length=64, unique=True)
    kind = models.TextField()
    settings = models.JSONField(default=dict)  # The policy and the kind's own.
    facts = models.JSONField(default=dict)  # What the provider said of the target.
    created_at = models.DateTimeField(auto_now_add=True)

    paused_at = models.DateTimeField(null=True)
    paused_by = models.TextField(default="")

    held_at = models.DateTimeField(null=True)
    hold_code = models.TextField(default="")
    hold_reason = models.TextField(default="")
    probe_at = models.DateTimeField(null=True)
    probes = models.IntegerField(default=0)
    unclear_calls = models.IntegerField(default=0)  # In a row.
    refused_records = models.IntegerField(default=0)  # In calls refused whole, since anything was last accepted.
    cleared_at = models.DateTimeField(null=True)  # When its settings were last shown not to be why.

    rate_used_until = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, name: str) -> "Destination":
        if found := cls.objects.filter(name=storable(name)).first():
            return found
        names = ", ".join(cls.objects.values_list("name", flat=True)[:20])
        hint = f"Choose from: {names}." if names else "Add one with `batchops destination add`."
        raise Problem(f"There is no destination called '{storable(name, 80)}'. {hint}")

    @cached_property
    def policy(self) -> Policy:
        return msgspec.convert(self.settings, Policy)

    @cached_property
    def provider(self) -> Provider:
        settings = msgspec.structs.asdict(self.policy) | self.settings
        return _provider(self.kind, msgspec.json.encode([settings, self.facts], order="sorted"))

    @property
    def condition(self) -> str:
        return "paused" if self.paused_at else "held" if self.held_at else "active"

    @property
    def target(self) -> str:
        return str(self.settings.get(self.provider.target_settings[0], ""))


@lru_cache(maxsize=512)
def _provider(kind: str, configuration: bytes) -> Provider:
    """Shared while the settings stay the same, so that connections stay open."""
    try:
        found = provider_class(kind)
    except (Problem, ImportError):
        found = Missing
    return found(*msgspec.json.decode(configuration))
