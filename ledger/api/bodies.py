"""Reads and parses a request's body, within limits on its bytes and on the values that it holds."""

import gc
from collections.abc import Callable, Sized
from functools import wraps
from typing import Any

import msgspec
import ninja.parser
from django.http import HttpRequest
from ninja import Schema
from ninja.errors import HttpError
from pydantic import ConfigDict, model_validator

from ledger import payloads
from ledger.errors import Problem
from ledger.intake.files.limits import MIB, REQUEST_BYTES, TooLarge, in_mib
from ledger.text import storable

TOO_LARGE = f"A request may be at most {in_mib(REQUEST_BYTES)}. Send it in parts."
CUT_SHORT = "The request's body was cut short. Nothing was changed."


class Body(Schema):
    """A JSON object in a request. A value of the wrong type is an error, and so is an unknown field."""

    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="wrap")
    @classmethod
    def refuse_unknown_field(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        # Stops at the first, where pydantic would build an error for each of any number.
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise Problem(f"There is no field '{storable(name, 40)}'. Choose from: {', '.join(cls.model_fields)}.")
        return validate(given)


class Parser(ninja.parser.Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return parse(request)


def parse(request: HttpRequest, errors: str = "strict", decode: Callable[[str], Any] = msgspec.json.decode) -> Any:
    """The body's JSON. `errors` says what to do with bytes that are not UTF-8, as for `bytes.decode`."""
    try:
        text = request.body.decode("utf-8-sig", errors)
        if payloads.excess_at(text):
            raise TooLarge(f"A request may hold at most {payloads.MOST_VALUES:,} values. Send it in parts.")
        return decode(text)
    except (ValueError, RecursionError) as error:
        raise Problem(f"The body is not valid JSON: {error}.") from None


def check_count(things: Sized, most: int, noun: str) -> None:
    if len(things) > most:
        raise TooLarge(f"A request may hold at most {most:,} {noun}. Send it in parts.")


def load(request: HttpRequest) -> None:
    """Fills `request.body`. Left to Django, it would have a form's lower limit, and be empty for a chunked body."""
    request._body = _read(request)


def released(view: Callable[..., Any]) -> Callable[..., Any]:
    """Frees the body once it is answered. The request is in a reference cycle, and lives until a collection."""

    @wraps(view)
    def run(request: HttpRequest, **arguments: Any) -> Any:
        response = view(request, **arguments)
        size, request._body = len(getattr(request, "_body", b"")), b""
        if size > MIB and response.status_code >= 400:
            gc.collect()  # An exception's cycles hold what was parsed from the body.
        return response

    return run


def _read(request: HttpRequest) -> bytes:
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise HttpError(415, "Send the body uncompressed.")
    if (length := request.headers.get("Content-Length", "")).isdecimal():
        if int(length) > REQUEST_BYTES:
            raise TooLarge(TOO_LARGE)
        if len(body := request.read()) < int(length):
            raise Problem(CUT_SHORT)
        return body
    if "Transfer-Encoding" not in request.headers:
        return b""
    if not request.META.get("wsgi.input_terminated"):
        raise HttpError(411, "Give the request a Content-Length.")
    try:
        body = request.META["wsgi.input"].read(REQUEST_BYTES + 1)
    except OSError:
        raise Problem(CUT_SHORT) from None
    if len(body) > REQUEST_BYTES:
        raise TooLarge(TOO_LARGE)
    return bytes(body)
