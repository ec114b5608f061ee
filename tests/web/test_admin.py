"""The Users, Tokens and Alerts pages."""

import pytest

from ledger.accounts import tokens, users
from ledger.models import Activity, Channel, Token
from ledger.roles import SYSTEM, Actor
from tests.support.webhook import Webhook
from tests.web.reading import words

HTMX = {"HX-Request": "true"}


@pytest.fixture
def admin(client_as):
    return client_as("admin")


def test_a_user_is_added_changed_reset_and_disabled(admin):
    first = admin.post("/users/add/", {"name": "agent", "role": "support"}).context["secret"]
    user = users.named("agent")
    assert user.check_password(first)
    admin.post(f"/users/{user.pk}/role/", {"role": "operator"})
    second = admin.post(f"/users/{user.pk}/reset/").context["secret"]
    admin.post(f"/users/{user.pk}/disable/")
    user = users.named("agent")
    assert user.check_password(second) and Actor.of(user).role == "operator"
    assert "agent Operator Disabled" in words(admin.get("/users/"))
    admin.post(f"/users/{user.pk}/enable/")
    assert users.named("agent").is_active


def test_the_only_admin_stays_one_and_stays_logged_in(admin):
    assert "only admin" in admin.post(f"/users/{admin.user.pk}/role/", {"role": "viewer"}).text
    assert "only admin" in admin.post(f"/users/{admin.user.pk}/disable/").text
    admin.post(f"/users/{admin.user.pk}/reset/")
    assert admin.get("/users/").status_code == 200


def test_a_token_is_shown_once_and_can_be_revoked(admin):
    secret = admin.post("/tokens/add/", {"name": "shop", "role": "producer"}).context["secret"]
    assert tokens.authenticate(secret).role == "producer" and secret not in admin.get("/tokens/").text
    assert "name" in admin.post("/tokens/add/", {"name": "shop", "role": "viewer"}).context["form"].errors
    admin.post(f"/tokens/{Token.objects.get().pk}/revoke/")
    assert tokens.authenticate(secret) is None


def test_a_stale_tab_does_not_revoke_a_newer_token_of_the_same_name(admin):
    tokens.add("shop", "producer", SYSTEM)
    old = Token.objects.get().pk
    tokens.revoke("shop", SYSTEM)
    secret = tokens.add("shop", "producer", SYSTEM)
    assert admin.post(f"/tokens/{old}/revoke/").status_code == 400 and tokens.authenticate(secret)


def test_a_channel_is_added_tested_changed_and_removed_and_its_url_never_comes_back(admin):
    with Webhook() as hook:
        data = {"name": "On call", "url": hook.url, "kinds": ["held"]}
        refused = admin.post("/alerts/channels/add/", data | {"kinds": []})
        assert list(refused.context["form"].errors) == ["kinds"]
        admin.post("/alerts/channels/add/", data)
        url = f"/alerts/channels/{Channel.objects.get().pk}/"
        admin.post(url, {"name": "Pager", "kinds": ["unknown"]})
        assert "Sent a test to Pager" in admin.post(f"{url}test/", headers=HTMX)["HX-Trigger"]
        assert hook.messages[0]["message"].endswith("http://localhost/alerts/")
        hook.status = 404
        failed = admin.post(f"{url}test/", headers=HTMX)["HX-Trigger"]
    page = admin.get("/alerts/")
    assert "Pager JSON Unknowns Failed" in words(page) and "HTTP status 404" in words(page)
    assert (
        Webhook.SECRET not in f"{refused.text}{failed}{page.text}{admin.get(url).text}{list(Activity.objects.values())}"
    )
    admin.post(f"{url}remove/")
    assert not Channel.objects.exists()


def test_a_project_that_keeps_its_own_users_is_pointed_to_them(admin, settings):
    settings.BATCHOPS_HOSTED = True
    assert "belong to your own project" in words(admin.get("/users/"))
    assert admin.post(f"/users/{admin.user.pk}/reset/").status_code == 400
