import os
import runpy

import pytest


@pytest.fixture
def settings_for(monkeypatch):
    def load(**environment):
        monkeypatch.setattr(os, "environ", os.environ | environment)
        monkeypatch.setattr("batchops.environment.env.ENVIRON", os.environ)
        return runpy.run_module("batchops.settings", alter_sys=False)

    return load


pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")


def test_an_https_address_makes_cookies_secure_and_trusts_the_proxy(settings_for):
    found = settings_for(BATCHOPS_URL="https://Ops.example.com:8443/", BATCHOPS_ALLOWED_HOSTS="a.example, b.example")
    assert {"ops.example.com", "a.example", "b.example"} < set(found["ALLOWED_HOSTS"])
    assert found["CSRF_TRUSTED_ORIGINS"] == ["https://ops.example.com:8443"]
    assert found["SESSION_COOKIE_SECURE"] and found["CSRF_COOKIE_SECURE"] and found["SECURE_PROXY_SSL_HEADER"]


def test_a_plain_address_trusts_no_proxy(settings_for):
    assert "SECURE_PROXY_SSL_HEADER" not in settings_for(BATCHOPS_URL="http://ops.example.com")


@pytest.mark.parametrize("url", ["ops.example.com", "https://example.com/ops", "https://example.com:x", "http://["])
def test_a_bad_address_is_a_sentence(settings_for, url):
    with pytest.raises(SystemExit, match="BATCHOPS_URL must be"):
        settings_for(BATCHOPS_URL=url)
