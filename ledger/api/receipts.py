"""The endpoint for receipts, in which consumers say what became of the messages that they got."""

import json
from typing import Literal

from django.http import HttpResponse
from ninja import Field, Schema
from pydantic import BaseModel, ValidationError

from ledger.api import bodies
from ledger.api.errors import in_words
from ledger.api.responses import JSON, json_response
from ledger.api.routing import Request, Router, Token
from ledger.errors import Problem
from ledger.text import storable
from ledger.transitions import evidence
from ledger.transitions.change import Change

MOST_RECEIPTS = 10_000
STEP = 2000  # Receipts in one transaction.

router = Router(tags=["Receipts"])


class Receipt(BaseModel):  # Not a ninja Schema, which reads each field in Python and is many times slower.
    token: str
    result: Literal["completed", "failed"]
    error: str | None = None
    field: str | None = None


class ReceiptAnswer(Schema):
    token: str | None
    result: Literal["recorded", "unknown_token", "malformed"]
    reason: str = Field("", description="Why it is malformed. Absent otherwise.")


class ReceiptAnswers(Schema):
    recorded: int
    unknown_tokens: int
    malformed: int
    results: list[ReceiptAnswer]


# The view reads the body itself, as ninja would refuse every receipt over one that is malformed.
BODY = {"required": True, "content": {JSON: {"schema": {"type": "array", "items": Receipt.model_json_schema()}}}}


@router.post("/receipts", auth=Token("consumer"), response=ReceiptAnswers, openapi_extra={"requestBody": BODY})
def post_receipts(request: Request) -> HttpResponse:
    """Report on messages.

    `token` is the message's attribute `batchops.receipt`. Receipts may repeat and come in any order, and `completed`
    outranks `failed`. One that is malformed, or whose token is not one of ours, harms no other.
    """
    # Read leniently, because a consumer may cut an error's text in the middle of a character.
    listed = bodies.parse(request, "replace", json.loads)
    if not isinstance(listed, list):
        raise Problem("The body must be a JSON array of receipts.")
    bodies.check_count(listed, MOST_RECEIPTS, "receipts")
    answers, receipts = dict[int, dict[str, str | None]](), {}
    for place, item in enumerate(listed):
        try:
            each = Receipt.model_validate(item)
            receipts[place] = evidence.Receipt(each.token, each.result, each.error or "", each.field or "")
        except ValidationError as error:
            answers[place] = {"token": None, "result": "malformed", "reason": in_words(error.errors()[0])}
    if answers and not receipts:  # A consumer that gets them all wrong must not be told 200.
        raise Problem(f"No receipt is well formed. The first: {answers[0]['reason']}")
    sound, known = list(receipts.values()), []
    for start in range(0, len(sound), STEP):
        known += evidence.take_receipts(sound[start : start + STEP], Change(actor=request.auth))
    for (place, receipt), ours in zip(receipts.items(), known, strict=True):
        answers[place] = {"token": storable(receipt.token), "result": "recorded" if ours else "unknown_token"}
    counts = {"recorded": sum(known), "unknown_tokens": known.count(False), "malformed": len(listed) - len(known)}
    return json_response(counts | {"results": [answers[place] for place in range(len(listed))]})
