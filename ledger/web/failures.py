"""Open failures by cause or oldest first, any other filtered list of records, and their export."""

from typing import Any

from django import forms
from django.db.models import prefetch_related_objects
from django.http import HttpResponse, QueryDict, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from ledger.errors import Problem
from ledger.models import Cause, Destination, Record
from ledger.queries import ageing, causes
from ledger.queries.export import export_filtered
from ledger.queries.filters import OPEN, Filters
from ledger.web.access import Request, allow
from ledger.web.forms import posted
from ledger.web.paging import Page, paginate
from ledger.web.responses import attachment, done

NOT_FILTERS = ("after", "before", "view")
MOST_CAUSES = 100


class NoteForm(forms.Form):
    note = forms.CharField(
        label="How to fix it",
        required=False,
        max_length=causes.LONGEST_NOTE,
        widget=forms.Textarea({"rows": 5}),
        help_text="Shown with every record that has this cause, to every role.",
    )


@allow("viewer")
def failures(request: Request) -> HttpResponse:
    if (view := request.GET.get("view", "")) not in ("", "records"):
        raise Problem("The view must be 'records', or left out.")
    filters = Filters.parse(request.GET, request.actor, ignore=NOT_FILTERS)
    chosen, context = filters.chosen, about(request, filters)
    # The tallies count by destination and cause, and a narrower list cannot be summed up from them.
    whole = chosen["state"] == OPEN and chosen.keys() <= {"state", "destination", "age", "overdue"}
    if whole:
        destinations = [chosen["destination"]] if "destination" in chosen else context["destinations"]
        context["ages"] = ageing.total(ageing.by_destination(destinations, filters.now).values())
    if whole and not view and chosen.keys() <= {"state", "destination"}:
        top = causes.top(filters.now, MOST_CAUSES, **filters.cause_tallies)
        more = causes.count(**filters.cause_tallies) - len(top) if len(top) == MOST_CAUSES else 0
        return render(
            request, "ledger/failures/page.html", context | {"by_cause": True, "causes": top, "more_causes": more}
        )
    if "cause" in chosen:
        context["cause"] = request.reader.mask(chosen["cause"])
        context["summary"] = next(iter(causes.top(filters.now, 1, subject=chosen["cause"].pk)), None)
    return render(request, "ledger/failures/page.html", context | {"page": records_page(request, filters)})


def about(request: Request, filters: Filters) -> dict[str, Any]:
    """What the templates of a filtered list need, beside its rows."""
    query = QueryDict(mutable=True)
    query.update({name: filters.data[name] for name in filters.chosen})

    def without(name: str) -> str:
        rest = query.copy()
        del rest[name]
        return f"{request.path}?{rest.urlencode()}"

    total = filters.total()
    return {
        "filters": filters,
        "chosen": filters.chosen,
        "query": query.urlencode(),
        "chips": [(label, without(name)) for name, label in filters.labels().items()],
        "total": total,
        "situations": filters.situations() if total.number and request.actor.may("support") else (),
        "destinations": list(Destination.objects.all()),
    }


def records_page(request: Request, filters: Filters, size: int = 50) -> Page[Record]:
    """One page of the records that match, each marked as `overdue` or not."""
    page = paginate(request, filters.stretches(), filters.order, size)
    prefetch_related_objects(page.rows, "destination", "owner")
    record: Any
    for record in page:
        record.overdue = record.is_open and record.first_failed_at <= ageing.overdue_at(record.destination, filters.now)
    return page


@allow("viewer")
def export(request: Request) -> StreamingHttpResponse:
    form = request.GET.get("format", "jsonl")
    lines = export_filtered(filters := Filters.parse(request.GET, request.actor, ignore=["format"]), form)
    name = f"{filters.chosen.get('destination', 'records')}-{filters.chosen['state']}-{filters.now:%Y%m%d-%H%M}"
    return attachment(lines, name, form)


@allow("support")
def note(request: Request, pk: int) -> HttpResponse:
    cause = get_object_or_404(Cause, pk=pk)
    form = NoteForm(posted(request), initial={"note": cause.note})
    if form.is_valid():
        causes.set_note(cause, form.cleaned_data["note"], request.actor)
        return done(request, "Saved the note." if cause.note else "Removed the note.")
    return render(request, "ledger/failures/note.html", {"form": form, "cause": cause})


urlpatterns = [
    path("failures/", failures, name="failures"),
    path("failures/export/", export, name="export"),
    path("causes/<int:pk>/note/", note, name="cause_note"),
]
