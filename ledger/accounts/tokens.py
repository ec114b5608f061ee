"""Tokens for programs: shown once, stored as a hash, and revocable."""

import hashlib
import re
import secrets
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from ledger.errors import BadFields, Problem
from ledger.models import Activity, Event, Token
from ledger.roles import PROGRAM_ROLES, ROLES, Actor
from ledger.text import storable

TOKEN_ROLES = (*PROGRAM_ROLES, *ROLES)
PREFIX = "bops_"  # So that people and secret scanners know one when they see it.
USE_NOTED_EVERY = timedelta(minutes=5)
NAME = re.compile(r"[\w@.+-]{1,64}")


def listing() -> QuerySet[Token]:
    """Those in force by name, then the revoked, latest first."""
    return Token.objects.order_by(F("revoked_at").desc(nulls_first=True), "name")


def add(name: str, role: str, actor: Actor) -> str:
    """Returns the secret, which nobody can see again."""
    actor.require("admin")
    name = name.strip()
    if not NAME.fullmatch(name):
        raise BadFields(name="A token's name is up to 64 letters, digits and the signs @ . + - _, with no spaces.")
    if role not in TOKEN_ROLES:
        raise Problem(f"There is no role called '{storable(role, 80)}'. Choose from: {', '.join(TOKEN_ROLES)}.")
    secret = PREFIX + secrets.token_hex(24)
    try:
        with transaction.atomic():
            Token.objects.create(
                name=name, role=role, digest=_digest(secret), ending=secret[-4:], created_by=actor.name
            )
            Activity.log(actor, Event.TOKEN_ADDED, f"Added the token {name} with the {role} role")
    except IntegrityError:
        raise BadFields(name=f"There is already a token called '{name}'. Revoke it, or choose another name.") from None
    return secret


def revoke(name: str, actor: Actor) -> None:
    actor.require("admin")
    name = storable(name.strip(), 80)
    with transaction.atomic():
        if not Token.objects.filter(name=name, revoked_at=None).update(revoked_at=timezone.now()):
            raise Problem(f"No token in force is called '{name}'.")
        Activity.log(actor, Event.TOKEN_REVOKED, f"Revoked the token {name}")


def authenticate(secret: str) -> Actor | None:
    token = Token.objects.filter(digest=_digest(secret), revoked_at=None).first()
    if token is None:
        return None
    now = timezone.now()
    if token.used_at is None or now - token.used_at >= USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return Actor(f"{token.name} (token)", token.role)  # No user's name has a space, so history cannot confuse them.


def _digest(secret: str) -> str:
    """The secret is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
