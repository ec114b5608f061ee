"""Uploading a file, and the preview from which it is imported."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from ledger.errors import Problem
from ledger.intake import chunks, uploads
from ledger.intake.files import limits
from ledger.models import Destination, Upload
from ledger.web.access import Request, allow
from ledger.web.responses import done

ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16-le": "UTF-16, little-endian",
    "utf-16-be": "UTF-16, big-endian",
    "windows-1252": "Windows-1252 (Western)",
    "windows-1250": "Windows-1250 (Central European)",
    "windows-1251": "Windows-1251 (Cyrillic)",
    "windows-1253": "Windows-1253 (Greek)",
    "windows-1254": "Windows-1254 (Turkish)",
    "windows-1255": "Windows-1255 (Hebrew)",
    "windows-1256": "Windows-1256 (Arabic)",
    "windows-1257": "Windows-1257 (Baltic)",
    "iso-8859-15": "ISO 8859-15 (Western)",
    "mac-roman": "Mac Roman",
    "cp932": "Shift JIS (Japanese)",
    "gb18030": "GB 18030 (Simplified Chinese)",
    "cp950": "Big5 (Traditional Chinese)",
    "cp949": "EUC-KR (Korean)",
}


class UploadForm(forms.Form):
    destination = forms.ModelChoiceField(Destination.objects.all(), to_field_name="name", empty_label="Choose…")
    file = forms.FileField(
        help_text=f"CSV, TSV, JSON Lines, a JSON array or XLSX, up to {limits.in_mib(limits.UPLOAD_BYTES)}.",
        widget=forms.FileInput({"data-most-bytes": limits.UPLOAD_BYTES, "data-too-large": uploads.TOO_LARGE}),
    )


class OptionsForm(forms.Form):
    id_field = forms.CharField(label="ID column", required=False, strip=False, max_length=500, widget=forms.Select)
    encoding = forms.ChoiceField(choices=[("", "Automatic"), *ENCODINGS.items()], required=False)

    def options(self) -> dict[str, Any]:
        if not self.is_valid():
            raise Problem("Choose the ID column and the encoding from their lists.")
        return self.cleaned_data


@allow("operator")
def upload(request: Request) -> HttpResponse:
    if request.method == "POST":
        form = UploadForm(request.POST, request.FILES)
    else:
        names = list(Destination.objects.values_list("name", flat=True)[:2])
        form = UploadForm(initial={"destination": names[0] if len(names) == 1 else request.GET.get("destination")})
    if not form.is_valid():
        return render(request, "ledger/imports/upload.html", {"form": form})
    file = form.cleaned_data["file"]
    kept = uploads.keep(form.cleaned_data["destination"], file.name, file, file.size, request.actor)
    url = reverse("upload_preview", args=[kept.pk])
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


@allow("operator")
def preview(request: Request, pk: int) -> HttpResponse:
    kept = Upload.objects.select_related("destination").filter(pk=pk).first()
    if kept and kept.imported_id:
        return redirect("import", kept.imported_id)
    if not kept or not kept.digest:
        raise Problem(chunks.GONE)
    if request.method == "POST":
        return redirect("import", uploads.start(kept, request.actor, **OptionsForm(request.POST).options()).pk)
    form = OptionsForm(request.GET)
    options = form.options()
    found = uploads.preview(kept, **options)
    fields = dict.fromkeys(filter(None, [*(found.reading.fields if found.reading else ()), options["id_field"]]))
    usual = f"Automatic: {found.id_field}" if found.id_field and not options["id_field"] else "Automatic"
    form.fields["id_field"].widget.choices = [("", usual), *((name, name) for name in fields)]
    return render(
        request, "ledger/imports/preview.html", {"upload": kept, "preview": found, "form": form, "options": options}
    )


@allow("operator")
@require_POST
def abandon(request: Request, pk: int) -> HttpResponse:
    uploads.abandon(pk)
    return done(request, "Dropped the upload.", reverse("imports"))


urlpatterns = [
    path("imports/upload/", upload, name="upload"),
    path("imports/uploads/<int:pk>/", preview, name="upload_preview"),
    path("imports/uploads/<int:pk>/abandon/", abandon, name="abandon_upload"),
]
