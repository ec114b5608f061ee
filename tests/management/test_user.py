from io import BytesIO, StringIO, TextIOWrapper

import pytest
from django.core.management import CommandError, call_command

from ledger.accounts import users

pytestmark = pytest.mark.django_db


def user(*arguments):
    call_command("user", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def test_the_printed_passwords_are_the_users():
    first = user("add", "support", "--role", "support").split()[-1]
    assert users.named("support").check_password(first)

    second = user("reset-password", "support").split()[-1]
    assert second != first
    assert users.named("support").check_password(second)


def test_a_password_from_standard_input_keeps_its_spaces_and_is_not_printed(monkeypatch):
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(b" several plain words \r\n")))

    said = user("add", "support", "--role", "support", "--password-stdin")

    assert users.named("support").check_password(" several plain words ")
    assert "plain" not in said


def test_empty_standard_input_is_refused(monkeypatch):
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(b"")))

    with pytest.raises(CommandError, match="too short"):
        user("add", "support", "--role", "support", "--password-stdin")


def test_the_list_follows_each_change():
    assert "no user yet" in user("list")
    user("add", "night-shift", "--role", "viewer")

    user("set-role", "night-shift", "--role", "operator")
    user("disable", "night-shift")
    assert user("list").splitlines()[-1].split() == ["night-shift", "operator", "disabled", "never"]

    user("enable", "night-shift")
    assert user("list").splitlines()[-1].split()[2] == "active"


def test_an_unknown_user_is_a_sentence():
    with pytest.raises(CommandError, match="There is no user called 'nobody'"):
        user("disable", "nobody")
