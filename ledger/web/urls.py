"""Each page's module has its own URLs."""

from django.urls import include, path

PAGES = [
    "account",
    "batches",
    "overview",
    "record",
]

urlpatterns = [path("", include(f"ledger.web.{page}")) for page in PAGES]
