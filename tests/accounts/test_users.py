import threading
from contextlib import suppress

import pytest
from django.db import connection

from ledger.accounts import users
from ledger.errors import Problem
from ledger.models import Activity
from ledger.roles import SYSTEM, Actor, Forbidden

pytestmark = pytest.mark.django_db


def roles():
    return {user.username: role for user, role in users.listing() if user.is_active}


def test_a_new_user_gets_the_role_and_a_random_password():
    first, second = users.add("support", "support", SYSTEM), users.add("viewer", "viewer", SYSTEM)

    assert first != second
    assert users.named("support").check_password(first)
    assert roles() == {"support": "support", "viewer": "viewer"}


@pytest.mark.parametrize(
    ("name", "role", "password", "message"),
    [
        ("two words", "viewer", None, "no spaces"),
        ("", "viewer", None, "A user's name"),
        ("nul\0", "viewer", None, "A user's name"),
        ("x" * 151, "viewer", None, "up to 150"),
        ("Taken", "viewer", None, "already a user called 'taken'"),
        ("new", "producer", None, "Choose from: viewer, support, operator, admin"),
        ("new", "viewer", "", "too short"),
        ("new", "viewer", "long enough but \udcff", "cannot be typed"),
    ],
)
def test_a_bad_user_is_refused_and_not_saved(name, role, password, message):
    users.add("taken", "viewer", SYSTEM)

    with pytest.raises(Problem, match=message):
        users.add(name, role, SYSTEM, password)

    assert roles() == {"taken": "viewer"}


@pytest.mark.parametrize(
    "change",
    [
        lambda actor: users.add("new", "admin", actor),
        lambda actor: users.set_role("viewer", "admin", actor),
        lambda actor: users.disable("viewer", actor),
        lambda actor: users.enable("viewer", actor),
        lambda actor: users.reset_password("viewer", actor),
    ],
)
def test_only_an_admin_manages_users(change):
    users.add("viewer", "viewer", SYSTEM)

    with pytest.raises(Forbidden):
        change(Actor("operator", "operator"))


def test_each_change_is_logged_once_and_without_the_password():
    passwords = [users.add("support", "viewer", SYSTEM), users.reset_password("support", SYSTEM)]
    for _ in range(2):
        users.set_role("support", "support", SYSTEM)
        users.disable("support", SYSTEM)
    for _ in range(2):
        users.enable("support", SYSTEM)

    log = list(Activity.objects.order_by("id").values_list("verb", "summary"))
    assert [verb for verb, _ in log] == [
        *("user_added", "password_reset", "role_changed", "user_disabled", "user_enabled")
    ]
    assert not any(password in str(log) for password in passwords)
    assert roles() == {"support": "support"}


def test_the_last_admin_stays_an_admin():
    users.add("admin", "admin", SYSTEM)
    users.add("former", "admin", SYSTEM)
    users.disable("former", SYSTEM)

    with pytest.raises(Problem, match="only admin"):
        users.disable("admin", SYSTEM)
    with pytest.raises(Problem, match="only admin"):
        users.set_role("admin", "operator", SYSTEM)

    assert roles() == {"admin": "admin"}


def test_admins_who_disable_each_other_at_once_leave_one(transactional_db):
    names = [f"admin{number}" for number in range(6)]
    for name in names:
        users.add(name, "admin", SYSTEM)
    together = threading.Barrier(len(names))

    def disable(name):
        connection.ensure_connection()
        together.wait()
        with suppress(Problem):
            users.disable(name, SYSTEM)
        connection.close()

    threads = [threading.Thread(target=disable, args=[name]) for name in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert len(roles()) == 1


def test_the_first_admin_is_made_once():
    name, password = users.add_first_admin()

    assert users.named(name).check_password(password)
    assert users.add_first_admin() is None
    assert roles() == {"admin": "admin"}


def test_the_first_admin_does_not_take_over_a_user_called_admin():
    users.add("admin", "viewer", SYSTEM)

    name, _ = users.add_first_admin()

    assert roles() == {"admin": "viewer", name: "admin"}


def test_a_new_password_ends_a_lockout(client):
    def log_in(password):
        return client.post("/login/", {"username": "viewer", "password": password}).status_code

    password = users.add("viewer", "viewer", SYSTEM)
    for _ in range(5):
        log_in("forgotten")
    assert log_in(password) == 429

    assert log_in(users.reset_password("viewer", SYSTEM)) == 302
