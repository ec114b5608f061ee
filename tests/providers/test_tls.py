import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ledger.providers.base import Verdict
from tests.providers.kinds import build, send
from tests.support.certificates import Authority


@pytest.fixture
def untrusted(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(Authority(tmp_path).issue())
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("kind", ["sqs", "http"])
def test_an_untrusted_certificate_is_the_destinations_fault(sandbox, untrusted, kind):
    settings = {name: value.replace(sandbox.url, untrusted) for name, value in sandbox.settings(kind).items()}
    failure = send(build(kind, settings, inspect=False), "{}").failure
    assert (failure.verdict, failure.code) == (Verdict.FAULT, "BadCertificate")
