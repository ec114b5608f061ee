"""Every answer under /api/ is JSON, those for a wrong path or method too."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, re_path
from django.views.decorators.csrf import csrf_exempt

from ledger.api.endpoints import api, refusal

# In the order of the docs page.
for _module in ("records", "receipts", "status", "batches", "actions", "corrections"):
    import_module(f"ledger.api.{_module}")


@csrf_exempt
def missing(request: HttpRequest) -> HttpResponse:
    return refusal(404, "There is no such endpoint. /api/v1/docs lists them, and none ends in a slash.")


def _naming_methods(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def wrapped(request: HttpRequest, **arguments: Any) -> Any:
        if (response := view(request, **arguments)).status_code == 405:
            allowed, response = response["Allow"], refusal(405, f"This endpoint takes {response['Allow']}.")
            response["Allow"] = allowed
        return response

    return wrapped


_patterns, *_names = api.urls
for _pattern in _patterns:
    if isinstance(_pattern, URLPattern):
        _pattern.callback = missing if _pattern.name == "api-root" else _naming_methods(_pattern.callback)

urlpatterns = [path("api/v1/", (_patterns, _names[0], _names[1])), re_path(r"^api/", missing)]
