"""Takes the API's requests past the middleware that only pages need: sessions, CSRF, messages and the like."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.urls import resolve

View = Callable[[HttpRequest], HttpResponse]


def api_shortcut(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/") or request.path_info == "/api/v1/docs":  # That one is a page.
            return get_response(request)
        request.get_host()  # Refuses a host that is not allowed.
        match = request.resolver_match = resolve(request.path_info)
        response: HttpResponse = match.func(request, *match.args, **match.kwargs)
        response["Cache-Control"] = "no-store, private"
        response["Content-Length"] = len(response.content)
        return response

    return middleware
