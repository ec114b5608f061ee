"""The Storage page: the store's size, retention and erasing."""

from django import forms
from django.db import connection
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from ledger.maintenance import erasure, matching, retention, storage
from ledger.models import Destination
from ledger.web.access import Request, allow
from ledger.web.forms import explaining, posted
from ledger.web.responses import done


class RetentionForm(forms.Form):
    days = forms.IntegerField(
        label="Days to keep them",
        required=False,
        min_value=1,
        max_value=retention.LONGEST,
        help_text="Leave it empty to keep everything.",
    )


class EraseForm(forms.Form):
    by = forms.ChoiceField(
        label="Find by",
        choices={matching.REFERENCE: "Reference", matching.EVENT_ID: "Event ID", matching.WHERE: "A field's value"},
    )
    key = forms.CharField(
        label="What to find",
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="For a field's value, write FIELD=VALUE, such as email=ann@example.com. That reads every payload.",
    )
    destination = forms.ModelChoiceField(
        Destination.objects.all(), to_field_name="name", required=False, empty_label="Every destination"
    )
    reason = forms.CharField(max_length=2000, help_text="Kept in Activity. Give a ticket's number rather than a name.")


@allow("admin")
def page(request: Request) -> HttpResponse:
    setting = retention.current()
    context = {"usage": storage.usage(timezone.now()), "retention": setting, "store": connection.display_name}
    return render(request, "ledger/storage/page.html", context | {"rule": retention.in_words(setting.days)})


@allow("admin")
def set_retention(request: Request) -> HttpResponse:
    form = RetentionForm(posted(request), initial={"days": retention.current().days})
    if form.is_valid():
        retention.set_days(form.cleaned_data["days"], request.actor)
        return done(request, retention.in_words(form.cleaned_data["days"]))
    return render(request, "ledger/storage/retention.html", {"form": form})


@allow("admin")
def erase(request: Request) -> HttpResponse:
    """The erase dialog. Even its search is a POST, so that the value stays out of URLs and their logs."""
    form = EraseForm(posted(request))
    if form.is_valid():
        with explaining(form):
            asked = form.cleaned_data
            found = erasure.find(asked["by"], asked["key"], asked["destination"], request.actor)
            # It goes ahead only on what the person was shown.
            if request.POST.get("shown") != found.in_words():
                return render(request, "ledger/storage/confirm.html", {"form": form, "found": found})
            report = erasure.erase(found, request.actor, asked["reason"])
            return render(request, "ledger/storage/erased.html", {"report": report})
    return render(request, "ledger/storage/erase.html", {"form": form})


urlpatterns = [
    path("storage/", page, name="storage"),
    path("storage/retention/", set_retention, name="set_retention"),
    path("storage/erase/", erase, name="erase"),
]
