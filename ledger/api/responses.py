"""Writes answers as JSON. msgspec does it, so that times are spelt as in an export."""

from typing import Annotated, Any

import msgspec
from django.http import HttpRequest, HttpResponse
from ninja.renderers import BaseRenderer
from pydantic import AfterValidator

JSON = "application/json"

# A column whose empty text is null in the API.
OptionalText = Annotated[str | None, AfterValidator(lambda text: text or None)]


class Renderer(BaseRenderer):
    media_type = JSON

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return msgspec.json.encode(data)


def json_response(value: object, **options: Any) -> HttpResponse:
    """A finished response, which ninja passes on. Hot paths return one, to spare pydantic's check of each row."""
    return HttpResponse(msgspec.json.encode(value), content_type=JSON, **options)
