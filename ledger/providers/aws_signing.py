"""Signature Version 4, for many requests that differ only in their bodies."""

import hmac
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from ledger.providers.transport import header_lines

_DIGEST = 64  # Characters in a SHA-256 digest, with which each step of a signature ends.


class Signer:
    """botocore signs an empty request, and each body then needs only the last three hashes: a tenth of the work.

    It keeps the time at which it was made, so it serves for a moment only.
    """

    def __init__(self, url: str, headers: Mapping[str, str], credentials: Any, region: str, service: str) -> None:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        auth, request = SigV4Auth(credentials, service, region), AWSRequest("POST", url, headers)
        auth.add_auth(request)
        authorization = {"Authorization": request.headers["Authorization"][:-_DIGEST]}
        del request.headers["Authorization"]
        self._headers = header_lines(dict(request.headers.items()) | authorization).rstrip()
        self._canonical = auth.canonical_request(request)[:-_DIGEST].encode()
        key = f"AWS4{credentials.secret_key}".encode()
        for part in auth.credential_scope(request).split("/"):
            key = hmac.new(key, part.encode(), sha256).digest()
        self._keyed = hmac.new(key, auth.string_to_sign(request, "")[:-_DIGEST].encode(), sha256)

    def headers(self, body: bytes) -> bytes:
        signature = self._keyed.copy()
        signature.update(sha256(self._canonical + sha256(body).hexdigest().encode()).hexdigest().encode())
        return b"%b%b\r\n" % (self._headers, signature.hexdigest().encode())
