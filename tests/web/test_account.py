from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from ledger.accounts import users
from ledger.models import Activity
from ledger.roles import SYSTEM

PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def people(db):
    for role in ("viewer", "operator"):
        users.add(role, role, SYSTEM, PASSWORD)


def log_in(name, password=PASSWORD, client=None, path="/login/", **meta):
    return (client or Client()).post(path, {"username": name, "password": password}, **meta)


def test_logging_in_leads_to_the_page_asked_for_but_never_to_another_site():
    assert log_in("viewer", path="/login/?next=/batches/")["Location"] == "/batches/"
    assert log_in("viewer", path="/login/?next=https://elsewhere.example/")["Location"] == "/"


@pytest.mark.parametrize("name", ["viewer", "nobody", "a\0b", "x" * 5000])
def test_a_wrong_log_in_stays_on_the_form(name):
    response = log_in(name, "wrong")
    assert response.status_code == 200 and response.context["form"].errors


def test_five_failures_lock_out_that_name_at_that_address_for_ten_minutes():
    assert [log_in("viewer", "wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    assert "Wait 10 minutes" in log_in("viewer").text
    assert log_in("operator").status_code == 302
    assert log_in("viewer", REMOTE_ADDR="192.0.2.7").status_code == 302
    with time_machine.travel(timezone.now() + timedelta(minutes=11)):
        assert log_in("viewer").status_code == 302


def test_behind_the_proxy_only_the_address_that_it_added_counts(settings):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    for n in range(5):
        log_in("viewer", "wrong", HTTP_X_FORWARDED_FOR=f"198.51.100.{n}, 192.0.2.1")
    assert log_in("viewer", HTTP_X_FORWARDED_FOR="192.0.2.1").status_code == 429
    assert log_in("viewer", HTTP_X_FORWARDED_FOR="192.0.2.2").status_code == 302


def test_without_a_proxy_the_forwarded_address_is_ignored():
    for n in range(5):
        log_in("viewer", "wrong", HTTP_X_FORWARDED_FOR=f"198.51.100.{n}")
    assert log_in("viewer", HTTP_X_FORWARDED_FOR="192.0.2.2").status_code == 429


def test_logging_out_takes_a_post(client):
    log_in("viewer", client=client)
    assert (client.get("/logout/").status_code, client.get("/").status_code) == (405, 200)
    assert (client.post("/logout/")["Location"], client.get("/").status_code) == ("/login/", 302)


def test_changing_the_password_ends_the_other_sessions(client):
    other = Client()
    log_in("viewer", client=client)
    log_in("viewer", client=other)
    change = {"old_password": PASSWORD, "new_password1": "short", "new_password2": "short"}
    assert 'aria-invalid="true"' in client.post("/password/", change).text
    change |= dict.fromkeys(("new_password1", "new_password2"), "a much better one")
    assert "Your password is changed." in client.post("/password/", change, follow=True).text
    assert other.get("/").status_code == 302
    assert log_in("viewer", "a much better one").status_code == 302
    assert Activity.objects.filter(actor="viewer", verb="password_changed").count() == 1
