"""Reads a request's body, up to the limit. JSON goes through msgspec, which rounds no number."""

from typing import Any

import msgspec
from django.http import HttpRequest
from ninja.errors import HttpError

from ledger.errors import Problem
from ledger.intake.files.limits import REQUEST_BYTES, TooLarge, in_mib

TOO_LARGE = f"A request may be at most {in_mib(REQUEST_BYTES)}. Send it in parts."
CUT_SHORT = "The request's body was cut short. Nothing was changed."


def read(request: HttpRequest) -> bytes:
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
    # Django would take a chunked body for an empty one.
    if not request.META.get("wsgi.input_terminated"):
        raise HttpError(411, "Give the request a Content-Length.")
    try:
        body = request.META["wsgi.input"].read(REQUEST_BYTES + 1)
    except OSError:
        raise Problem(CUT_SHORT) from None
    if len(body) > REQUEST_BYTES:
        raise TooLarge(TOO_LARGE)
    return bytes(body)


def decode(request: HttpRequest, shape: Any) -> Any:
    try:
        return msgspec.json.decode(read(request).removeprefix(b"\xef\xbb\xbf") or b"{}", type=shape)
    except msgspec.ValidationError as error:
        raise Problem(f"The body is not what this endpoint takes: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise Problem(f"The body is not valid JSON: {error}.") from None
