"""Each page's module has its own URLs."""

from django.urls import include, path

PAGES = [
    "account",
    "actions",
    "batches",
    "failures",
    "imports",
    "overview",
    "record",
    "rejections",
    "search",
    "unknown",
    "uploads",
]

urlpatterns = [path("", include(f"ledger.web.{page}")) for page in PAGES]
