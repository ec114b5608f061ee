"""What every endpoint shares: tokens and roles, errors as sentences, and its entry in the OpenAPI document."""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, TypeVar

import msgspec
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.security import HttpBearer

from ledger.accounts import tokens
from ledger.api import bodies
from ledger.errors import Problem
from ledger.intake.files.limits import REQUEST_BYTES, TooLarge, in_mib
from ledger.roles import ROLES, Actor, Forbidden
from ledger.text import storable

log = logging.getLogger(__name__)

View = TypeVar("View", bound=Callable[..., Any])

_schemas: dict[str, Any] = {}


class Request(HttpRequest):
    auth: Actor


class Error(msgspec.Struct):
    error: str


class Token(HttpBearer):
    def __init__(self, roles: Collection[str]) -> None:
        super().__init__()
        self.roles = roles

    def __call__(self, request: HttpRequest) -> Actor:
        actor: Actor | None = super().__call__(request)
        if not actor:
            raise HttpError(401, "Send a token that is in force, in the header 'Authorization: Bearer TOKEN'.")
        if actor.role not in self.roles:
            raise Forbidden(
                f"A token with the role {actor.role} cannot do this. Roles that can: {', '.join(self.roles)}."
            )
        return actor

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return tokens.authenticate(token.strip())


class Docs(Swagger):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        # ninja's own page needs ninja among the apps, which would make every command import pydantic.
        settings = {"url": self.get_openapi_url(api, kwargs), "deepLinking": True, "defaultModelsExpandDepth": 0}
        return render(request, "ledger/api/docs.html", {"settings": settings})


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        document = super().get_openapi_schema(**options)
        document["components"]["schemas"] |= _schemas
        return document


api = Api(
    title="BatchOps API",
    version="1",
    description=f"Get a token from `batchops token add NAME --role ROLE`. Largest body: {in_mib(REQUEST_BYTES)}.",
    urls_namespace="api",
    docs=Docs(),
)


def at_least(role: str) -> tuple[str, ...]:
    return ROLES[ROLES.index(role) :]


def endpoint(
    route: str, roles: Collection[str], query: Mapping[str, str] | None = None, takes: Any = None
) -> Callable[[View], View]:
    """`route` is a method and a path. The view's `body` and result are msgspec types, and ninja reads the rest.

    `query` and `takes` describe parameters and a body that the view reads by itself.
    """

    def register(view: View) -> View:
        method, path = route.split()
        signature = inspect.signature(view)
        parameters = dict(signature.parameters)
        body = parameters.pop("body", None)
        known = [name for name in list(parameters)[1:] if f"{name}}}" not in path] + list(query or ())

        @wraps(view)
        def respond(request: Request, **arguments: Any) -> HttpResponse:
            for name, values in request.GET.lists():
                if name not in known:
                    hint = f"Choose from: {', '.join(known)}." if known else "This endpoint takes none."
                    raise Problem(f"There is no parameter '{storable(name, 40)}'. {hint}")
                if len(set(values)) > 1:
                    raise Problem(f"The parameter '{name}' is given more than once.")
            if body:
                arguments["body"] = bodies.decode(request, body.annotation)
            return _json(view(request, **arguments))

        respond.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        extra: dict[str, Any] = {
            "parameters": [
                {"in": "query", "name": name, "description": text, "schema": {"type": "string"}}
                for name, text in (query or {}).items()
            ],
            "responses": {
                200: {"content": content_of(signature.return_annotation)},
                "default": {"description": "What was wrong, as a sentence", "content": content_of(Error)},
            },
        }
        if body or takes:
            extra["requestBody"] = {"required": True, "content": content_of(body.annotation) if body else takes}
        summary, _, description = inspect.cleandoc(view.__doc__ or "").partition("\n\n")
        api.api_operation(
            [method],
            path,
            auth=Token(roles),
            operation_id=view.__name__,
            summary=summary.rstrip("."),
            description=f"{description}\n\nRoles: {', '.join(roles)}.".strip(),
            tags=[view.__module__.rpartition(".")[2].capitalize()],
            openapi_extra=extra,
        )(respond)
        return view

    return register


def refusal(status: int, sentence: str) -> HttpResponse:
    response = _json(Error(storable(sentence, 2000)), status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def _on_error(request: HttpRequest, error: Any) -> HttpResponse:
    if isinstance(error, HttpError):
        return refusal(error.status_code, error.message)
    if isinstance(error, ValidationError):
        return refusal(400, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors))
    if isinstance(error, Problem):
        return refusal({Forbidden: 403, TooLarge: 413}.get(type(error), 400), str(error))
    log.error("Could not answer %s %s", request.method, request.get_full_path(), exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        return refusal(503, "The store cannot be used just now. Try again.")
    return refusal(500, "BatchOps could not finish this request. The server's log says why.")


for _kind in (HttpError, ValidationError, Exception):
    api.add_exception_handler(_kind, _on_error)


def _json(value: object, status: int = 200) -> HttpResponse:
    return HttpResponse(msgspec.json.encode(value), status=status, content_type="application/json")


def content_of(shape: Any) -> dict[str, Any]:
    """How the OpenAPI document describes a JSON body of this msgspec type."""
    (schema,), components = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
    _schemas.update(components)
    return {"application/json": {"schema": schema}}
