"""The list of batches, and one batch with its entries."""

from typing import Any

from django.db.models import Count, F, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from ledger.errors import Problem
from ledger.models import Batch, Destination, Outcome, Record
from ledger.reach import EVERYWHERE
from ledger.web.access import Request, allow, destinations, find
from ledger.web.paging import paginate, paginate_numbered, window


@allow("viewer")
def batches(request: Request) -> HttpResponse:
    name, attention = request.GET.get("destination", ""), _switch(request, "attention")
    within = Destination.narrow(request.reader.reach, name)
    rows = Batch.objects.all()
    if attention:
        # Each half has an index of its own, and gives no more than could be on this page.
        failures = Record.objects.filter(is_open=True, batch__isnull=False, **within.where()).values_list(
            "batch_id", flat=True
        )
        unresolved = rows.filter(unresolved__gt=0, **within.where()).values_list("id", flat=True)
        rows = Batch.objects.filter(
            id__in=[*window(request, failures.distinct(), ["-batch_id"]), *window(request, unresolved)]
        )
    page = paginate(request, listed(rows), within=EVERYWHERE if attention else within)
    with_open_failures(page.rows)
    names = destinations(request).filter(Q(archived_at=None) | Q(name=name)).values_list("name", flat=True)
    return render(
        request, "ledger/batches/list.html", {"page": page, "names": names, "name": name, "attention": attention}
    )


@allow("viewer")
def batch(request: Request, pk: int) -> HttpResponse:
    found = find(request, Batch.objects.select_related("destination"), pk=pk)
    with_open_failures([found])
    entries = found.attempts.select_related("record")
    if unsuccessful := _switch(request, "unsuccessful"):
        entries = entries.exclude(outcome=Outcome.SUCCEEDED)
    if found.settled_at:
        page = paginate(request, entries, ["entry_id"], size=100)
    else:
        page = paginate_numbered(request, found.attempts_under_way, "entry_id", size=100)
    context = {"batch": request.reader.mask(found), "page": page, "unsuccessful": unsuccessful}
    return render(request, "ledger/batches/detail.html", context)


def listed(rows: QuerySet[Batch]) -> QuerySet[Batch]:
    """Batches with their destination's name, which `ledger/batches/table.html` shows."""
    return rows.annotate(destination_name=F("destination__name"))


def with_open_failures(rows: list[Any]) -> list[Any]:
    """Gives each batch `open_failures`: how many of them it is the latest batch of."""
    failures = Record.objects.filter(is_open=True, batch__in=[row.pk for row in rows])
    counts = dict(failures.values_list("batch_id").annotate(count=Count("*")))
    for row in rows:
        row.open_failures = counts.get(row.pk, 0)
    return rows


def _switch(request: Request, name: str) -> bool:
    if request.GET.get(name, "") not in ("", "1"):
        raise Problem(f"The filter '{name}' must be 1, or left out.")
    return bool(request.GET.get(name))


urlpatterns = [
    path("batches/", batches, name="batches"),
    path("batches/<int:pk>/", batch, name="batch"),
]
