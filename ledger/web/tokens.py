"""The tokens that programs use."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from ledger.accounts import tokens
from ledger.errors import Problem
from ledger.models import Token
from ledger.web.access import Request, allow
from ledger.web.forms import explaining, posted
from ledger.web.responses import done
from ledger.web.users import role_field


class TokenForm(forms.Form):
    name = forms.CharField(help_text="The program that will use it, such as shop or prometheus.")
    role = role_field(tokens.TOKEN_ROLES)


@allow("admin")
def listing(request: Request) -> HttpResponse:
    return render(request, "ledger/tokens/list.html", {"tokens": tokens.listing()})


@allow("admin")
def add(request: Request) -> HttpResponse:
    form = TokenForm(posted(request))
    if form.is_valid():
        with explaining(form):
            name = form.cleaned_data["name"]
            secret = tokens.add(name, form.cleaned_data["role"], request.actor)
            return render(request, "ledger/tokens/secret.html", {"name": name, "secret": secret})
    return render(request, "ledger/tokens/add.html", {"form": form})


@allow("admin")
def revoke(request: Request, pk: int) -> HttpResponse:
    token = get_object_or_404(Token, pk=pk)
    if token.revoked_at:  # Its name may belong to a newer token by now.
        raise Problem(f"The token {token.name} has been revoked already.")
    if request.method != "POST":
        return render(request, "ledger/tokens/revoke.html", {"token": token})
    tokens.revoke(token.name, request.actor)
    return done(request, f"The token {token.name} no longer works.")


urlpatterns = [
    path("tokens/", listing, name="tokens"),
    path("tokens/add/", add, name="add_token"),
    path("tokens/<int:pk>/revoke/", revoke, name="revoke_token"),
]
