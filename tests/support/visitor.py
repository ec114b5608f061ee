"""Visits a running site over HTTP, for checks that need no browser."""

import re
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener


class Visitor:
    def __init__(self, url, **headers):
        self.url, self.headers = url, headers
        self.opener = build_opener(HTTPCookieProcessor(), ProxyHandler({}))

    def open(self, path, form=None):
        """The text that redirects lead to. Raises HTTPError for a status of 400 or more."""
        request = Request(self.url + path, form and urlencode(form).encode(), self.headers)
        with self.opener.open(request, timeout=60) as response:
            self.path = response.url.removeprefix(self.url)
            return response.read().decode(errors="replace")

    def log_in(self, name, password):
        """Returns whether it worked."""
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.open("/login/"))[1]
        self.open("/login/", {"csrfmiddlewaretoken": token, "username": name, "password": password})
        return self.path == "/"
