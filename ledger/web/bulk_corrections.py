"""Correcting many records at once: by one rule, or through a spreadsheet. Each ends in an action's preview."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from django import forms
from django.core.files.uploadedfile import TemporaryUploadedFile, UploadedFile
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import path, reverse
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect, push_url

from ledger import actions
from ledger.corrections import rules, samples, sheet_export, sheet_import, subjects, values
from ledger.corrections.previews import Previewing
from ledger.errors import Problem
from ledger.intake import uploads
from ledger.intake.files import limits
from ledger.models import Action, Destination, Record
from ledger.queries.filters import Filters, Total
from ledger.transitions.verbs import CORRECT
from ledger.web import reading
from ledger.web.access import Request, allow
from ledger.web.actions import CHOSEN, StartForm
from ledger.web.responses import attachment

TRIED = 100  # Records that a rule is tried on while it is being typed.


class Chosen(NamedTuple):
    records: QuerySet[Record]
    description: str
    total: Total
    note: str = ""


def _chosen(request: Request) -> Chosen:
    """The ticked records, or else all that the filters match."""
    if ticked := request.GET.getlist("record"):
        ids = [int(pair[1]) for pair in map(CHOSEN.fullmatch, ticked) if pair]
        if len(ids) < len(ticked) or len(request.GET) > 1:
            raise Problem("The selection is damaged. Select the records again.")
        return Chosen(Record.objects.filter(id__among=ids).order_by("id"), "a selection", Total(len(set(ids))))
    if not request.GET:
        raise Problem("Choose some records first, on the Corrections or Failures page.")
    filters = Filters.parse(request.GET, request.actor)
    cause = filters.chosen.get("cause")
    return Chosen(filters.records(), filters.describe(), filters.total(), cause.note if cause else "")


class RuleForm(forms.Form):
    field = forms.CharField(
        max_length=500,
        widget=forms.TextInput({"list": "field-names", "autocomplete": "off"}),
        help_text="Such as customer.email. A * stands for every item of a list.",
    )
    operation = forms.ChoiceField(label="What to do", choices=list(rules.OPERATIONS.items()))
    find = forms.CharField(label="Text to find", required=False, strip=False)
    value = forms.CharField(label="New value", required=False, strip=False)
    kind = forms.ChoiceField(label="New type", required=False, choices=list(values.KINDS.items()))

    def rule(self) -> rules.Rule:
        for name, errors in self.errors.items():
            raise Problem(f"{self[name].label}: {errors[0]}")
        return rules.Rule(**self.cleaned_data)


@allow("support")
def fix_many(request: Request) -> HttpResponseBase:
    if request.htmx and request.method == "GET":  # From a selection's button.
        return HttpResponseClientRedirect(request.get_full_path())
    chosen = _chosen(request)
    sample = subjects.first(chosen.records, TRIED)
    if request.method != "POST":
        names, likely = rules.field_names(sample)
        context = {"chosen": chosen, "names": names, "form": RuleForm(initial={"field": likely})}
        return render(request, "ledger/corrections/fix.html", context | {"present": samples.present(sample, likely)})
    try:
        rule = RuleForm(request.POST).rule()
    except Problem as problem:
        return render(request, "ledger/corrections/fix.html#tried", {"problem": problem})
    if request.POST.get("do") == "preview":
        previewing = rules.preview(rule, chosen.records, request.actor, chosen.description)
        return _respond(request, previewing, f"of {chosen.total} records")
    tried = {"trial": samples.trial(rule, sample), "present": samples.present(sample, rule.field), "chosen": chosen}
    return render(request, "ledger/corrections/fix.html#tried", tried)


@allow("support")
def export_sheet(request: Request) -> HttpResponseBase:
    if request.htmx:
        return HttpResponseClientRedirect(request.get_full_path())
    chosen = _chosen(request)
    name = f"corrections-{timezone.localtime():%Y%m%d-%H%M}"
    return attachment(sheet_export.export(chosen.records, request.actor, chosen.description), name, "csv")


class SheetForm(reading.ReadForm):
    field_order = ["file", "destination"]
    file = forms.FileField(
        label="Your edited file",
        help_text="CSV or XLSX. Nothing is changed until you confirm.",
        widget=forms.FileInput({"data-most-bytes": limits.UPLOAD_BYTES, "data-too-large": uploads.TOO_LARGE}),
    )
    destination = forms.ModelChoiceField(
        Destination.objects.all(),
        to_field_name="name",
        required=False,
        empty_label="As the file says",
        help_text="Only for a file that was not exported for correction, such as a table of IDs and new values.",
    )


@allow("support")
def upload_sheet(request: Request) -> HttpResponseBase:
    if request.method != "POST":
        return render(request, "ledger/corrections/upload.html", {"form": SheetForm()})
    form = SheetForm(request.POST, request.FILES)
    accept, accept_stale = request.POST.getlist("accept"), "accept_stale" in request.POST
    try:
        options, file = form.options(), form.cleaned_data["file"]
        if file.size > limits.UPLOAD_BYTES:
            raise Problem(uploads.TOO_LARGE)
        destination, source = form.cleaned_data["destination"], partial(_reopened, file)
        back = sheet_import.Return(source, file.name, destination, accept, accept_stale, options)
        return _respond(request, back.preview(request.actor), "rows", back)
    except Problem as problem:
        return HttpResponse(_refusal(problem))


def _reopened(file: "UploadedFile[bytes]") -> BinaryIO:
    if isinstance(file, TemporaryUploadedFile):
        return Path(file.temporary_file_path()).open("rb")
    file.seek(0)
    return io.BytesIO(file.read())


def _respond(
    request: Request, previewing: Previewing, noun: str, back: sheet_import.Return | None = None
) -> HttpResponseBase:
    """The response with a preview. A large one streams its progress as HTML comments, so that no proxy times out."""

    def streamed() -> Iterator[str]:
        try:
            for done in chain(first, previewing.progress):
                yield f"<!--Checked {done:,} {noun}…-->"
            yield _preview(request, previewing.finish(), back)
        except Problem as problem:
            yield _refusal(problem)

    response: HttpResponseBase
    if len(first := list(islice(previewing.progress, 2))) < 2:
        response = HttpResponse(_preview(request, previewing.finish(), back))
    else:
        response = StreamingHttpResponse(streamed(), headers={"X-Accel-Buffering": "no"})
    # Starting it leads back to the address in the browser, which is then the page of its results.
    return push_url(response, reverse("action", args=[previewing.action.pk]))


def _preview(request: Request, action: Action, back: sheet_import.Return | None) -> str:
    context = {
        "action": action,
        "verb": CORRECT,
        "form": StartForm(action),
        "skips": actions.skips(action, request.actor),
        "examples": samples.of_action(action),
    }
    if back:
        damaged = back.report.damaged
        columns = {name: damaged[name] for name in (*damaged, *back.accept) if name not in sheet_import.IDS}
        context |= {"back": back, "report": back.report, "columns": sorted(columns.items())}
    return render_to_string("ledger/corrections/preview.html", context, request)


def _refusal(problem: Problem) -> str:
    return render_to_string("ledger/corrections/upload.html#refused", {"problem": reading.in_words(problem)})


urlpatterns = [
    path("corrections/fix/", fix_many, name="fix_many"),
    path("corrections/export/", export_sheet, name="export_sheet"),
    path("corrections/upload/", upload_sheet, name="upload_sheet"),
]
