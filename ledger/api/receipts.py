"""Consumers say what became of the messages that they got."""

import json
from collections import Counter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ledger.api import bodies
from ledger.api.endpoints import Request, content_of, endpoint
from ledger.errors import Problem
from ledger.intake.files.limits import TooLarge
from ledger.text import storable
from ledger.transitions import evidence
from ledger.transitions.change import Change

MOST_RECEIPTS = 10_000
STEP = 2000


class Receipt(Struct):
    token: str
    result: Literal["completed", "failed"]
    error: str | None = None
    field: str | None = None


class ReceiptAnswer(Struct, omit_defaults=True):
    token: str | None
    result: Literal["recorded", "unknown_token", "malformed"]
    reason: str = ""


class ReceiptAnswers(Struct):
    recorded: int
    unknown_tokens: int
    malformed: int
    results: list[ReceiptAnswer]


@endpoint("POST /receipts", ("consumer",), takes=content_of(list[Receipt]))
def post_receipts(request: Request) -> ReceiptAnswers:
    """Report on messages.

    `token` is the message's attribute `batchops.receipt`. Receipts may repeat and come in any order, and `completed`
    outranks `failed`. One that is malformed, or whose token is not one of ours, harms no other.
    """
    listed, answers, receipts = _listed(request), {}, {}
    for place, item in enumerate(listed):
        try:
            each = msgspec.convert(item, Receipt)
            receipts[place] = evidence.Receipt(each.token, each.result, each.error or "", each.field or "")
        except ValueError as error:
            answers[place] = ReceiptAnswer(None, "malformed", storable(f"{error}."))
    if answers and not receipts:  # A consumer that gets them all wrong must not be told 200.
        raise Problem(f"No receipt is well formed. The first: {answers[0].reason}")
    sound, known = list(receipts.values()), []
    for start in range(0, len(sound), STEP):
        known += evidence.take_receipts(sound[start : start + STEP], Change(actor=request.auth))
    for (place, receipt), ours in zip(receipts.items(), known, strict=True):
        answers[place] = ReceiptAnswer(storable(receipt.token), "recorded" if ours else "unknown_token")
    counts = Counter(answer.result for answer in answers.values())
    results = [answers[place] for place in range(len(listed))]
    return ReceiptAnswers(counts["recorded"], counts["unknown_token"], counts["malformed"], results)


def _listed(request: Request) -> list[Any]:
    try:  # msgspec would refuse them all over one error text that was cut in the middle of a character.
        listed = json.loads(bodies.read(request).decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise Problem(f"The body is not valid JSON: {error}.") from None
    if not isinstance(listed, list):
        raise Problem("The body must be a JSON array of receipts.")
    if len(listed) > MOST_RECEIPTS:
        raise TooLarge(f"A request may hold at most {MOST_RECEIPTS:,} receipts. Send it in parts.")
    return listed
