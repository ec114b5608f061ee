"""What the AWS kinds share: their settings, a client that never retries, and the making of one call."""

import re
import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar
from zlib import crc32

import msgspec
from django import forms

from ledger.providers import checks
from ledger.providers.aws_errors import KNOWN_CODES, classify, target_error
from ledger.providers.base import Entry, Provider, Reply, Result, TargetError, Verdict
from ledger.providers.fields import UrlField, pattern_field

REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_REGION_IN_TARGET = re.compile(rf"arn:[\w-]+:\w+:({REGION}):|https?://(?:[\w-]+\.)*?({REGION})\.[\w.]*(?:amazon)?aws")


class AwsSettings(forms.Form):
    region = pattern_field(
        r"[a-z0-9]+(-[a-z0-9]+)*",
        "Give a region such as us-east-1.",
        label="Region",
        required=False,
        help_text="Such as us-east-1. If empty, it comes from the target's address or from your AWS configuration.",
    )
    endpoint_url = UrlField(
        label="Endpoint URL", required=False, help_text="Only for a private endpoint or a stand-in for AWS."
    )
    profile = forms.CharField(
        label="AWS profile",
        required=False,
        help_text="A profile in the workers' AWS configuration. If empty, the usual credentials are used.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in AwsSettings.base_fields:  # The kind's own settings come first.
            self.fields[name] = self.fields.pop(name)


def unusable(code: str, message: str) -> TargetError:
    """The error for a target that exists, but cannot take these records."""
    return TargetError(Result(Verdict.FAULT, code, message))


def region_in(target: str) -> str:
    """The region that a queue URL or an ARN names, if any."""
    found = _REGION_IN_TARGET.match(target)
    return found[1] or found[2] if found else ""


def make_client(service: str, settings: Mapping[str, Any], target: str = "", **config: Any) -> Any:
    """A boto3 client that makes one request for each call.

    `settings` may hold region, endpoint_url, profile, timeout and concurrency. `target` is a queue URL or an ARN
    to take the region from. `config` overrides options of botocore's Config.
    """
    import boto3
    import botocore.session
    from botocore.config import Config

    timeout = settings.get("timeout") or 10
    options = {
        "retries": {"mode": "standard", "total_max_attempts": 1},
        "connect_timeout": timeout,
        "read_timeout": timeout,
        "max_pool_connections": settings.get("concurrency") or 10,
    }
    # A session of its own, as boto3's shared one is not thread-safe and never reads credentials again.
    core = botocore.session.get_session()
    session = boto3.Session(profile_name=settings.get("profile") or None, botocore_session=core)
    core.register_component("data_loader", _service_models())
    return session.client(
        service,
        region_name=settings.get("region") or region_in(target) or None,
        endpoint_url=settings.get("endpoint_url") or None,
        config=Config(**options | config),
    )


@cache
def _service_models() -> Any:
    """One loader of botocore's service models for all sessions, as each would otherwise keep 7 MB of them."""
    from botocore.loaders import create_loader

    return create_loader()


class _Call(threading.local):
    """The call that this thread is making, as botocore's event hooks see it."""

    body: bytes | None = None
    left = False

    def put_body(self, params: dict[str, Any], **_: Any) -> None:
        if self.body:
            params["body"] = self.body

    def note_leaving(self, **_: Any) -> None:
        self.left = True

    def take_body(self, response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
        if self.body and response_dict["status_code"] < 300:
            customized_response_dict["Body"], response_dict["body"] = response_dict["body"], b""


class AwsProvider(Provider):
    service: ClassVar[str]
    known_codes = KNOWN_CODES

    def __init__(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        super().__init__(settings, facts)
        self.target: str = settings[self.target_settings[0]]
        self._client: Any = None
        self._lock = threading.Lock()
        self._call = _Call()

    @property
    def client(self) -> Any:
        if (client := self._client) is None:
            with self._lock:
                client = self._client = self._client or self._connect()
        return client

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _connect(self) -> Any:
        client = make_client(self.service, self.settings, self.target, parameter_validation=False)
        events = client.meta.events
        operation = f"{client.meta.service_model.service_id.hyphenize()}.{self.contract.operation}"
        events.register(f"before-call.{operation}", self._call.put_body)
        events.register("before-send", self._call.note_leaving)
        events.register(f"before-parse.{operation}", self._call.take_body)
        return client

    @abstractmethod
    def request(self, entries: Sequence[Entry]) -> dict[str, Any]:
        """Makes the call and returns boto3's response."""

    @abstractmethod
    def results(self, response: dict[str, Any], entries: Sequence[Entry]) -> checks.Results:
        """Reads a response that may hold anything at all."""

    def post(self, method: str, target: dict[str, Any], body: dict[str, Any]) -> dict[str, Any]:
        """Calls a JSON API with `body` as it stands. `target` is what botocore needs to choose the endpoint.

        botocore still signs, sends and reads errors. This spares its walk over every field of every entry, in
        both directions, which is dear in a call of 500 entries.
        """
        self._call.body = msgspec.json.encode(target | body)
        response = getattr(self.client, method)(**target)
        metadata, document = response["ResponseMetadata"], checks.document_in(response["Body"])
        checksum = metadata["HTTPHeaders"].get("x-amz-crc32")
        if not isinstance(document, dict) or (checksum and checksum != str(crc32(response["Body"]))):
            document = {}
        return document | {"ResponseMetadata": metadata}

    def send(self, entries: Sequence[Entry]) -> Reply:
        self._call.left = False
        try:
            response = self.request(entries)
        except Exception as error:
            if not self._call.left:
                return Reply(failure=_not_started(error))
            return _reply(classify(error), getattr(error, "response", None) or {})
        finally:
            self._call.body = None
        return _reply(self.results(response, entries), response)

    def ask(self, method: str, key: str, essential: bool = False, **parameters: Any) -> Any:
        """Makes a read-only call, and returns the part of its response under `key`. Raises TargetError.

        Where the call is `essential` to sending safely, lacking permission for it is a fault like any other.
        """
        self._call.left = False
        try:
            response = getattr(self.client, method)(**parameters)
        except Exception as error:
            problem = target_error(error) if self._call.left else TargetError(_not_started(error))
            problem.forbidden &= not essential
            raise problem from error
        if response.get(key) is None:
            raise TargetError(checks.UNREADABLE)
        return response[key]


def _reply(results: checks.Results, response: dict[str, Any]) -> Reply:
    metadata = response.get("ResponseMetadata", {})
    return checks.reply(results, checks.text(metadata.get("RequestId")), metadata.get("HTTPStatusCode"))


def _not_started(error: Exception) -> Result:
    """The result of an error before the request left: a fault of the configuration or the credentials."""
    result = classify(error)
    return result if result.verdict is Verdict.FAULT else Result(Verdict.FAULT, type(error).__name__, str(error))
