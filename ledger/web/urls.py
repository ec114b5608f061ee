"""Each page's module has its own URLs."""

from django.urls import include, path

PAGES = [
    "account",
    "actions",
    "batches",
    "failures",
    "overview",
    "record",
    "search",
    "unknown",
]

urlpatterns = [path("", include(f"ledger.web.{page}")) for page in PAGES]
