"""A plain batch API at /http/NAME.

Takes   {"records": [{"id": "0", "key": "optional idempotency key", "data": PAYLOAD}]}
Answers {"results": [{"id": "0", "status": "ok" | "retry" | "busy" | "invalid", "message": "…"}]}
"""

from msgspec import Raw, Struct, json

from ledger.sandbox.faults import Rule
from ledger.sandbox.wire import Response, Service, encode
from ledger.sandbox.world import Call, Json, answer, wording

MAX_ENTRIES, MAX_BYTES = 100, 1_048_576
ENTRY_ERRORS = {
    "retryable": ("retry", "The record could not be stored. Try again."),
    "throttled": ("busy", "Too many records."),
    "permanent": ("invalid", "The record is not valid."),
}
SETTINGS = {
    "envelope": '{"records":$records}',
    "entry": '{"id":$id,"key":$key,"data":$payload}',
    "matching": "id",
    "results": "results",
    "success_codes": "ok",
    "retryable_codes": "retry, busy",
}


class Record(Struct):
    id: str
    data: Raw
    key: str = ""


class Batch(Struct):
    records: list[Record]


def post(call: Call) -> Json:
    body = call.params["body"]
    call.require(len(body) <= (call.target.max_bytes or MAX_BYTES), "TooLarge", "The request is too large.", 413)
    records = json.decode(body, type=Batch).records
    call.require(1 <= len(records) <= MAX_ENTRIES, "TooMany", f"A call takes 1 to {MAX_ENTRIES} records.")

    def put(record: Record, body: str, rule: Rule | None) -> list[Json]:
        def write() -> Json:
            call.accept(body, token=record.key)
            return {"id": record.id, "status": "ok"}

        def failure(rule: Rule) -> Json:
            code, message = wording(rule, ENTRY_ERRORS)
            return {"id": record.id, "status": code, "message": message}

        return answer(rule, write, failure)

    bodies = [bytes(record.data).decode() for record in records]
    results = [result for results in map(put, records, bodies, call.screen(bodies)) for result in results]
    return {"results": call.arrange(results)}


SERVICE = Service(
    target=lambda params: params["name"],
    sends={"POST": post},
    errors={
        "throttle": (429, "", "Too many requests."),
        "refuse": (422, "", "A record in the request is not valid."),
        "denied": (403, "", "This key may not write here."),
        "bad_credentials": (401, "", "The key is not valid."),
        "missing": (404, "", "There is no such collection."),
    },
    error=lambda refusal: Response(refusal.status, encode({"message": refusal.message})),
)
