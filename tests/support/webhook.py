"""A webhook on loopback, for real apprise to send alerts to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """Keeps what it accepts in `messages`. Set `status` to refuse, and `during` to act while a request is open."""

    SECRET = "only-in-the-url"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.status, self.during = [], 200, lambda: None
        self.url = f"json://127.0.0.1:{self.server_port}/hooks/{self.SECRET}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def lines(self):
        """The first line of each message."""
        return [message["message"].splitlines()[0] for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.during()
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
