import json
from functools import cache

import pytest
from django.test import Client

from ledger.accounts import tokens
from ledger.roles import SYSTEM


class Caller:
    def __init__(self, secret):
        self.secret = secret
        self.client = Client(
            enforce_csrf_checks=True, headers={"host": "localhost", "authorization": f"Bearer {secret}"}
        )

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def post(self, path, body=b"", content_type="application/json", **options):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        return self.client.generic("POST", f"/api/v1{path}", data, content_type, **options)

    def all(self, path, **query):
        """Every item of a list, page after page."""
        items, cursor = [], ""
        while cursor is not None:
            page = self.get(path, cursor=cursor, **query).json()
            items, cursor = items + page["items"], page["next"]
        return items


@pytest.fixture
def api(db):
    """`api("producer")` calls the API with a token of that role."""
    return cache(lambda role, name="": Caller(tokens.add(name or role, role, SYSTEM)))


@pytest.fixture
def failures(destination, submit, drain, sandbox):
    """Five records ran out of attempts, three are invalid and two succeeded."""
    orders = destination(max_attempts=1, linger=0)
    sandbox.rule("retryable", contains='"busy')
    sandbox.rule("permanent", contains='"XX"', code="InvalidParameterValue", message="No such country.")
    kinds = [("busy", "DE", 5), ("wrong", "XX", 3), ("fine", "DE", 2)]
    line = '{{"id": "{}-{}", "country": "{}", "total": 10.10, "note": "payload-only-text"}}'.format
    submit(orders, [line(name, number, country) for name, country, count in kinds for number in range(count)])
    drain()
    sandbox.clear()
    return orders
