"""API tokens, which programs present in place of a password."""

from django.db import models
from django.db.models import Q
from django.utils import timezone


class Token(models.Model):
    name = models.TextField()
    role = models.TextField()
    digest = models.TextField(unique=True)  # The secret itself is never stored.
    ending = models.TextField()  # The secret's last characters, to tell which token a program holds.
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.TextField()
    used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="token_name", fields=["name"], condition=Q(revoked_at=None))]
