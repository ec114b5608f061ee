"""Consumers say what became of the messages that they got."""

from typing import Literal

from msgspec import Struct

from ledger.api.endpoints import Request, endpoint
from ledger.intake.files.limits import TooLarge
from ledger.transitions import evidence
from ledger.transitions.change import Change

MOST_RECEIPTS = 10_000
STEP = 2000


class Receipt(Struct):
    token: str
    result: Literal["completed", "failed"]
    error: str | None = None
    field: str | None = None


class ReceiptAnswer(Struct):
    token: str
    result: Literal["recorded", "unknown_token"]


class ReceiptAnswers(Struct):
    recorded: int
    unknown_tokens: int
    results: list[ReceiptAnswer]


@endpoint("POST /receipts", ("consumer",))
def post_receipts(request: Request, body: list[Receipt]) -> ReceiptAnswers:
    """Report on messages.

    `token` is the message's attribute `batchops.receipt`. Receipts may repeat and come in any order, and `completed`
    outranks `failed`. A token that is not one of ours harms no other receipt.
    """
    if len(body) > MOST_RECEIPTS:
        raise TooLarge(f"A request may hold at most {MOST_RECEIPTS:,} receipts. Send it in parts.")
    receipts = [evidence.Receipt(each.token, each.result, each.error or "", each.field or "") for each in body]
    known = []
    for start in range(0, len(receipts), STEP):
        known += evidence.take_receipts(receipts[start : start + STEP], Change(actor=request.auth))
    results = [
        ReceiptAnswer(each.token, "recorded" if ours else "unknown_token")
        for each, ours in zip(body, known, strict=True)
    ]
    return ReceiptAnswers(sum(known), len(known) - sum(known), results)
