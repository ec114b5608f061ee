"""The one search box."""

from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from ledger.queries import search as finding
from ledger.queries.filters import Filters
from ledger.web.access import Request, allow
from ledger.web.batches import with_open_failures
from ledger.web.failures import records_page


@allow("viewer")
def search(request: Request) -> HttpResponse:
    text = request.GET.get("q", "").strip()
    found = finding.search(text, request.reader)
    prefetch_related_objects(found.batches, "destination")
    for batch in with_open_failures(found.batches):
        batch.destination_name = batch.destination.name
    return render(request, "ledger/search/page.html", {"text": text, "found": found})


@allow("viewer")
def mentions(request: Request) -> HttpResponse:
    """The open failures that mention the text. No index serves this, so the page loads it last."""
    filters = Filters.parse({"q": request.GET.get("q", "")}, request.actor)
    page = records_page(request, filters, finding.MOST) if "q" in filters.chosen else None
    return render(
        request, "ledger/search/mentions.html", {"page": page, "text": filters.chosen.get("q"), "plain": True}
    )


urlpatterns = [
    path("search/", search, name="search"),
    path("search/mentions/", mentions, name="mentions"),
]
