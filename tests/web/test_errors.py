import json

import pytest
from django.db import OperationalError, connection
from django.urls import path

import batchops.urls
from ledger.web.access import allow
from ledger.web.responses import done

HTMX = {"HX-Request": "true"}

urlpatterns = [
    path("crash/", allow("viewer")(lambda request: 1 / 0)),
    path("act/", allow("viewer")(lambda request: done(request, "Paused “<b>”.", request.GET.get("to", "")))),
    *batchops.urls.urlpatterns,
]
handler500 = batchops.urls.handler500


@pytest.fixture
def viewer(client_as):
    return client_as("viewer", raise_request_exception=False)


def test_a_problem_is_a_page_or_for_htmx_a_bare_sentence(viewer):
    page, bare = (viewer.get("/batches/?destination=<b>", headers=headers) for headers in ({}, HTMX))
    assert page.status_code == bare.status_code == 400
    assert "no destination called &#x27;&lt;b&gt;&#x27;" in page.text
    assert bare.text.startswith("There is no destination") and bare["Content-Type"].startswith("text/plain")


@pytest.mark.parametrize("url", ["/nowhere/", "/records/1/", f"/batches/{10**30}/"])
def test_a_missing_page_is_ours(viewer, url):
    response = viewer.get(url)
    assert response.status_code == 404 and "There is nothing at this address." in response.text


def test_an_unknown_host_names_the_setting(db, client):
    response = client.get("/", headers={"host": "elsewhere.example"})
    assert response.status_code == 400 and "BATCHOPS_URL" in response.text


@pytest.mark.urls(__name__)
def test_a_crash_shows_no_detail(viewer):
    response = viewer.get("/crash/")
    assert response.status_code == 500 and "could not finish" in response.text and "Zero" not in response.text


@pytest.mark.parametrize("headers", [{}, HTMX])
def test_a_busy_store_asks_for_another_try_which_then_works(orders, client_as, record, headers):
    def deadlock(execute, sql, *arguments):
        if "ledger_history" in sql:
            raise OperationalError("deadlock detected")
        return execute(sql, *arguments)

    operator, before = client_as("operator", raise_request_exception=False), record("exhausted")
    chosen = {"record": f"{before.pk}:{before.version}"}
    with connection.execute_wrapper(deadlock):
        response = operator.post("/actions/new/requeue/", chosen, headers=headers)
    assert response.status_code == 503 and "Try again." in response.text
    assert record("exhausted").version == before.version
    operator.post("/actions/new/requeue/", chosen, headers=headers)
    assert record("exhausted").state == "pending"


@pytest.mark.urls(__name__)
def test_under_htmx_a_message_is_a_toast_shown_once(viewer):
    events = json.loads(viewer.post("/act/", headers=HTMX)["HX-Trigger"])
    assert "changed" in events and events["toasts"]["toasts"] == [{"text": "Paused “<b>”.", "level": "success"}]
    assert "Paused" not in viewer.get("/").text


@pytest.mark.urls(__name__)
def test_a_message_for_the_next_page_outlives_a_live_refresh(viewer):
    assert viewer.post("/act/?to=/batches/", headers=HTMX)["HX-Redirect"] == "/batches/"
    viewer.get("/", headers=HTMX | {"X-Live": "1"})
    assert "Paused “&lt;b&gt;”." in viewer.get("/batches/").text
