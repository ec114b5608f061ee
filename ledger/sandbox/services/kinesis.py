"""Kinesis Data Streams."""

from base64 import b64decode

from ledger.sandbox.faults import Rule
from ledger.sandbox.wire import Service
from ledger.sandbox.world import Call, Json, answer, coded

MIB = 1_048_576
failure = coded(
    retryable=("InternalFailure", "Internal service failure."),
    throttled=("ProvisionedThroughputExceededException", "Rate exceeded for the shard."),
    permanent=("InvalidArgumentException", "The record is not valid."),
)


def put_records(call: Call) -> Json:
    keys = [record["PartitionKey"] for record in call.params["Records"]]
    data = [b64decode(record["Data"]) for record in call.params["Records"]]
    sizes = [len(key.encode()) + len(blob) for key, blob in zip(keys, data, strict=True)]
    call.require(1 <= len(keys) <= 500, "ValidationException", "A call takes 1 to 500 records.")
    call.require(all(1 <= len(key) <= 256 for key in keys), "ValidationException", "A partition key is not valid.")
    call.require(max(sizes) <= (call.target.max_bytes or MIB), "ValidationException", "A record is too large.")
    call.require(sum(sizes) <= 10 * MIB, "InvalidArgumentException", "The call is too large.")

    def put(body: str, key: str, rule: Rule | None) -> list[Json]:
        return answer(rule, lambda: {"SequenceNumber": call.accept(body, key).id, "ShardId": "shardId-0"}, failure)

    bodies = [blob.decode() for blob in data]
    results = [result for results in map(put, bodies, keys, call.screen(bodies)) for result in results]
    return {"FailedRecordCount": sum("ErrorCode" in result for result in results), "Records": results}


def describe_stream_summary(call: Call) -> Json:
    size = (call.target.max_bytes or MIB) // 1024
    summary = {"StreamName": call.target.name, "StreamStatus": "ACTIVE", "MaxRecordSizeInKiB": size}
    return {"StreamDescriptionSummary": summary}


SERVICE = Service(
    target=lambda params: params.get("StreamName") or params["StreamARN"].rpartition("/")[2],
    sends={"PutRecords": put_records},
    reads={"DescribeStreamSummary": describe_stream_summary},
    errors={"throttle": (400, "ProvisionedThroughputExceededException", "Rate exceeded for the stream.")},
)
