"""What each kind of trouble on the way means, against real sockets."""

import gzip
import socket
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ledger.delivery.sender import Sender
from ledger.providers import transport
from ledger.providers.base import Reply, TargetError, Verdict
from ledger.providers.http import Http
from ledger.transitions.sending import Call
from tests.providers.kinds import build, entry, send, verdicts
from tests.support.waiting import wait_until
from tests.support.wire import reply, reset

NOW = datetime(2026, 3, 1, tzinfo=UTC)
STORED = b'[{"status": "ok"}]'
both = pytest.mark.parametrize("kind", ["kinesis", "http"])
plain_and_tls = pytest.mark.parametrize("tls", [False, True])


def to(url, kind="http", timeout=10):
    own = {"url": url, "matching": "position"} if kind == "http" else {"stream": "orders", "endpoint_url": url}
    return build(kind, own, inspect=False, timeout=timeout)


def hasty(server, kind="http"):
    """A provider with a short timeout, which the slow first call of a process has not had to meet."""
    provider = to(server.url, kind)
    send(provider, "{}")
    provider.settings["timeout"] = 0.2
    server.requests.clear()
    return provider


def outcome(provider):
    failure = send(provider, "{}").failure
    return failure and (failure.verdict, failure.code)


@pytest.fixture
def deaf():
    """The address of a port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@both
def test_a_refused_connection_or_an_unknown_name_is_unsent(wire, deaf, kind):
    for url in (f"http://{deaf}", "https://orders.example.com"):
        assert outcome(to(url, kind)) == (Verdict.UNSENT, "ConnectionFailed")


@both
@pytest.mark.parametrize("trouble", ["reset", "stall"])
def test_trouble_in_the_handshake_is_unsent(wire, kind, trouble):
    server = wire(tls=True)
    server.answer = reply(connection="close")
    provider = hasty(server, kind)
    server.greet = lambda connection: (
        connection.recv(1) and (reset(connection) if trouble == "reset" else server.ended.wait())
    )
    assert (outcome(provider), server.requests) == ((Verdict.UNSENT, "ConnectionFailed"), [])


@both
@pytest.mark.parametrize("wrong", ["authority", "name"])
def test_a_bad_certificate_is_the_destinations_fault(wire, monkeypatch, kind, wrong):
    server = wire(tls=True)
    if wrong == "authority":
        monkeypatch.delenv("AWS_CA_BUNDLE")
        monkeypatch.delenv("SSL_CERT_FILE")
    url = server.url.replace("127.0.0.1", "localhost") if wrong == "name" else server.url
    assert (outcome(to(url, kind)), server.requests) == ((Verdict.FAULT, "BadCertificate"), [])


@pytest.mark.parametrize("status", [None, 403, 407, 502])
def test_a_proxy_that_is_down_or_refuses_is_unsent(proxy, deaf, monkeypatch, status):
    proxy.tunnel_status = status
    if not status:
        monkeypatch.setenv("HTTPS_PROXY", deaf)
    assert (outcome(to("", "kinesis")), proxy.requests) == ((Verdict.UNSENT, "ProxyFailed"), [])


@both
@plain_and_tls
@pytest.mark.parametrize("said", [b"", b"HTTP/1.1 200 OK\r\n", reply(STORED)[:-1], b"not HTTP\r\n\r\n"])
def test_a_reused_connection_that_dies_is_unknown_and_not_tried_again(wire, kind, tls, said):
    server = wire(tls)
    provider = to(server.url, kind)
    send(provider, "{}")
    server.answer = lambda connection, _: (connection.sendall(said), connection.close())
    assert (outcome(provider), len(server.requests), server.opened) == ((Verdict.UNKNOWN, "ConnectionClosed"), 2, 1)


@both
@pytest.mark.parametrize("status", [301, 303, 307])
def test_a_redirect_is_not_followed(wire, kind, status):
    server = wire()
    server.answer = reply(status=status, location=f"{server.url}/elsewhere")
    assert (send(to(server.url, kind), "{}").status, len(server.requests)) == (status, 1)


@both
@plain_and_tls
@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n" + STORED])
def test_a_reply_that_drips_cannot_stretch_the_deadline(wire, kind, tls, start):
    def drip(connection, _):
        connection.sendall(start)
        while not server.ended.wait(0.02):
            connection.sendall(b" ")

    server = wire(tls)
    provider = hasty(server, kind)
    server.answer = drip
    assert outcome(provider) == (Verdict.UNKNOWN, "ReadTimeout")
    wait_until(lambda: server.closed == server.opened)


@both
@plain_and_tls
def test_a_malformed_chunk_cannot_outlast_the_deadline(wire, kind, tls):
    def garble(connection, _):
        connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n")
        server.ended.wait(0.05)  # So that the head is read by itself.
        connection.sendall(b"Fatal error\r\n")

    server = wire(tls)
    provider = hasty(server, kind)
    server.answer = garble
    assert outcome(provider)[0] == Verdict.UNKNOWN


@pytest.mark.parametrize("status", [200, 400, 429])
@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (STORED.decode().encode("utf-8-sig"), Verdict.SUCCEEDED),
        (STORED.decode().encode("utf-16"), Verdict.SUCCEEDED),
        (STORED[:-1], Verdict.UNKNOWN),
        (STORED + b"<br>Warning", Verdict.UNKNOWN),
    ],
)
def test_a_reply_that_lists_a_record_as_stored_never_has_it_sent_again(wire, status, body, verdict):
    server = wire()
    server.answer = reply(body, status)
    assert verdicts(send(to(server.url), "{}")) == [verdict]


def test_a_check_of_the_target_has_a_deadline_too(wire):
    server = wire()
    provider = hasty(server, "kinesis")
    provider.settings["timeout"] = 0.8
    server.answer = lambda *_: server.ended.wait()
    with pytest.raises(TargetError, match="Timeout"):
        provider.inspect()


def test_a_server_that_reads_nothing_cannot_stretch_it_either(wire):
    server = wire()
    server.answer = reply(connection="close")
    provider = build("http", {"url": server.url, "max_bytes": 2**24}, timeout=0.5)
    server.greet = lambda _: server.ended.wait()
    send(provider, "{}")
    assert send(provider, f'"{"x" * 15_000_000}"').failure.code == "ReadTimeout"


@pytest.mark.parametrize(
    "said",
    [
        b"HTTP/1.1 100 Continue\r\n\r\n" + reply(STORED),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n11\r\n" + STORED[1:] + b"\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n" + STORED,
        reply(gzip.compress(STORED), content_encoding="gzip"),
        reply(STORED + b" " * 3_000_000),
    ],
    ids=["continue", "chunked", "until-closed", "gzip", "long"],
)
def test_every_form_of_reply_is_read(wire, said):
    server = wire()
    server.answer = lambda connection, _: (connection.sendall(said), connection.close())
    assert [result.verdict for result in send(to(server.url), "{}").results] == [Verdict.SUCCEEDED]


@both
def test_a_replys_size_is_capped_after_unpacking(wire, monkeypatch, kind):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 100_000)
    server = wire()
    server.answer = reply(gzip.compress(STORED + b" " * 1_000_000), content_encoding="gzip")
    answer = send(to(server.url, kind), "{}")
    assert (answer.failure.code, answer.status) == ("UnreadableReply", None)


def test_what_a_server_says_out_of_turn_is_not_the_next_calls_reply(wire):
    server = wire()
    server.answer = reply(STORED) + reply(status=408)
    provider = to(server.url)
    assert [outcome(provider), outcome(provider)] == [None, None]


@pytest.mark.slow
def test_an_idle_connection_expires(wire):
    server = wire()
    provider = to(server.url)
    send(provider, "{}"), send(provider, "{}")
    assert (server.opened, server.closed) == (1, 0)
    wait_until(lambda: server.closed, timeout=transport.IDLE + 3)
    assert (send(provider, "{}").status, server.opened) == (200, 2)


def test_a_credential_cannot_add_a_header(wire, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token\r\nX-Other: 1")
    server = wire()
    assert (outcome(to(server.url, "kinesis"))[0], server.requests) == (Verdict.FAULT, [])


def through_sender(sender, provider, count=1):
    with sender:
        sender.start(provider, [Call([], [entry(provider, "{}")], NOW, NOW) for _ in range(count)])
    return [call.reply.failure and call.reply.failure.code for call in sender.collect(0)]


@pytest.mark.parametrize(
    ("seconds", "halted", "code"), [(9, False, None), (11, False, "Withdrawn"), (0, True, "Withdrawn")]
)
def test_a_call_is_withdrawn_at_the_last_moment(wire, seconds, halted, code):
    def connect_slowly(_):
        times.append(NOW + timedelta(seconds=seconds))
        sender.halted = halted

    server, times = wire(tls=True), [NOW]
    server.greet, server.answer = connect_slowly, reply(STORED)
    sender = Sender(1, lambda: times[-1])
    assert (through_sender(sender, to(server.url)), len(server.requests)) == ([code], 0 if code else 1)


def test_as_many_calls_as_allowed_are_in_flight_and_no_more(wire):
    server, together = wire(), threading.Barrier(4, timeout=10)
    server.answer = lambda connection, _: (together.wait(), connection.sendall(reply(STORED)))
    assert (through_sender(Sender(4, lambda: NOW), to(server.url), 12), server.opened) == ([None] * 12, 4)


@pytest.mark.skipif(not hasattr(socket, "TCP_CORK"), reason="It needs a reply and a close to arrive together.")
@plain_and_tls
def test_a_connection_that_closed_with_its_last_reply_is_not_used_again(wire, tls):
    def hang_up(connection, _):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.sendall(reply(STORED))
        connection.close()

    server = wire(tls)
    server.answer = hang_up
    assert (through_sender(Sender(1, lambda: NOW), to(server.url), 6), len(server.requests)) == ([None] * 6, 6)


def test_a_kind_that_extends_a_built_in_one_keeps_its_own_send(wire):
    class Doubting(Http):
        def send(self, entries):
            return Reply(failure=transport.NO_PROXY) if super().send(entries).results else None

    server = wire()
    server.answer = reply(STORED)
    assert through_sender(Sender(2, lambda: NOW), Doubting(to(server.url).settings, {}), 2) == ["ProxyFailed"] * 2


PROGRAM = """
import os, sys, django
django.setup()
from ledger.delivery import loop
from tests.providers.kinds import build, entry, send
provider = build("http", {"url": sys.argv[1], "matching": "position"})
entry(provider, "{}")
assert "aiohttp" not in sys.modules
assert send(provider, "{}").results
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
assert send(provider, "{}").results
"""


@pytest.mark.slow
def test_a_process_imports_aiohttp_only_to_send_and_can_fork_and_exit(wire):
    server = wire()
    server.answer = reply(STORED)
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, server.url]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=Path(__file__).parents[2])
    assert (ran.returncode, ran.stderr) == (0, "")
    assert (len(server.requests), server.opened) == (3, 2)  # The child has its own, and leaves its parent's open.
