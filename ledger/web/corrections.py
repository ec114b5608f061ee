"""Support's queue, and what became of a person's own fixes."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.http import urlencode

from ledger.corrections import queue
from ledger.models import Destination
from ledger.transitions import verbs
from ledger.web.access import Request, allow
from ledger.web.failures import records_page
from ledger.web.paging import paginate

FIXES = "fixes"


def narrowing(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.GET.items() if name not in ("view", "after", "before") and value}  # type: ignore[misc]


@allow("viewer")
def corrections(request: Request) -> HttpResponse:
    actor, more = request.actor, narrowing(request)
    views = [name for name in queue.VIEWS if name != "mine" or actor.may("support")]
    totals = {name: queue.filters(name, actor, **more).total() for name in views}
    view = request.GET.get("view") or next((name for name in views if totals[name].number), views[0])
    context: dict[str, Any] = {
        "view": view,
        "tabs": [(name, queue.VIEWS[name].label, totals[name], urlencode({"view": name, **more})) for name in views],
        "here": urlencode({"view": view, **more}),
        "every": 2 if view == FIXES else 5,
        "url": request.get_full_path() if "view" in request.GET else f"?{urlencode({'view': view, **more})}",
        "destinations": list(Destination.objects.values_list("name", flat=True)),
    }
    if view == FIXES:
        page = paginate(request, queue.fixes_by(actor))
        context |= {"page": page, "fixes": [(fix, queue.fate(fix)) for fix in page]}
        return render(request, "ledger/corrections/queue.html", context)
    filters = queue.filters(view, actor, **more)
    records = records_page(request, filters)
    fixable = [record for record in records if not verbs.CORRECT.refusal(record, actor)]
    context |= {
        "page": records,
        "fixable": {record.pk for record in fixable},
        "first": next((record for record in fixable if record.owner_id in (None, actor.user_id)), None),
        "query": urlencode(queue.VIEWS[view].filters | more),
        "verbs": queue.buttons(),
    }
    return render(request, "ledger/corrections/queue.html", context)


urlpatterns = [path("corrections/", corrections, name="corrections")]
