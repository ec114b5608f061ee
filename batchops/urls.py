from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("ledger.api.urls")),
    path("", include("ledger.web.urls")),
]

handler400 = "ledger.web.errors.bad_request"
handler403 = "ledger.web.errors.forbidden"
handler404 = "ledger.web.errors.not_found"
handler500 = "ledger.web.errors.server_error"
