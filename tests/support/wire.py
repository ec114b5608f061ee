"""A server on loopback that shows each request as it was written, and answers with whatever bytes it is told to."""

import socket
import ssl
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import parse_headers
from socketserver import BaseRequestHandler, ThreadingTCPServer

from cryptography import x509


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # By lower-case name.
    body: bytes
    tunnel: "Request | None"  # The CONNECT that it came through.

    @property
    def url(self):
        return f"https://{self.tunnel.target.removesuffix(':443')}{self.target}" if self.tunnel else self.target


def reply(body=b"{}", status=200, **headers):
    lines = [
        f"{name.replace('_', '-')}: {value}\r\n" for name, value in {"content_length": len(body), **headers}.items()
    ]
    return f"HTTP/1.1 {status} Reply\r\n{''.join(lines)}\r\n".encode() + body


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Wire(ThreadingTCPServer):
    """With `tls` it speaks HTTPS. As a proxy it calls nobody: it answers in the name of any host that is asked for.

    `answer` is bytes, or a function of the socket and the request. `greet` gets each socket before anything is read.
    """

    daemon_threads, request_queue_size = True, 256

    def __init__(self, authority, tls=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.authority, self.tls, self.issuing = authority, tls, threading.Lock()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.requests, self.opened, self.closed = [], 0, 0
        self.answer, self.greet, self.tunnel_status = reply(), lambda connection: None, 200
        self.ended = threading.Event()  # For a script to wait on, in place of sleeping.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def secure(self, connection, *name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with self.issuing:
            context.load_cert_chain(self.authority.issue(*name))
        return context.wrap_socket(connection, server_side=True)


class _Handler(BaseRequestHandler):
    def handle(self):
        self.server.opened += 1
        with suppress(OSError):
            self.server.greet(self.request)
            self.converse(self.server.secure(self.request) if self.server.tls else self.request)
        self.server.closed += 1

    def converse(self, connection, tunnel=None):
        server = self.server
        while connection.fileno() >= 0:
            with connection.makefile("rb") as stream:
                if not (line := stream.readline()):
                    return connection.close()
                headers = {name.lower(): value for name, value in parse_headers(stream).items()}
                body = stream.read(int(headers.get("content-length", 0)))
            request = Request(*line.decode().split()[:2], headers, body, tunnel)
            if request.method == "CONNECT":
                connection.sendall(b"HTTP/1.1 %d Tunnel\r\n\r\n" % server.tunnel_status)
                return self.converse(server.secure(connection, x509.DNSName(request.target.split(":")[0])), request)
            server.requests.append(request)
            if callable(server.answer):
                server.answer(connection, request)
            else:
                connection.sendall(server.answer)
        return None
