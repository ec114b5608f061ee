"""Is everything accounted for, and what needs me first?"""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from ledger.models import Tally
from ledger.web.access import Request, allow


@allow("viewer")
def overview(request: Request) -> HttpResponse:
    return render(request, "overview/page.html", {"states": dict(Tally.totals(Tally.STATE))})


urlpatterns = [path("", overview, name="overview")]
