import json

import pytest

from ledger.actions import confirm_arrived
from ledger.errors import Problem
from ledger.intake import separate
from ledger.maintenance import erasure, matching
from ledger.maintenance.verify import verify
from ledger.models import Activity, History, Record, Rejection, Revision, Tally
from ledger.roles import SYSTEM
from ledger.transitions import verbs
from tests.support.ledger import states

HTMX = {"HX-Request": "true"}
FIRST, SECOND = '{"id": "a", "total": 1}', '{"id": "a",  "total": 10.10}'


@pytest.fixture
def orders(destination, submit):
    """A destination with a record and a row that conflicts with it."""
    submit(orders := destination(schema='{"required": ["total"]}'), [FIRST, SECOND])
    yield orders
    assert verify() == []


def test_the_button_sends_a_conflict_once(orders, client_as, drain, sandbox):
    url, operator = f"/rejections/{Rejection.objects.get().pk}/", client_as("operator")
    assert "needs the operator role" in client_as("support").post(url, {"separate": 1}, headers=HTMX).text
    assert "Send as a separate record" in operator.get(url).text
    assert operator.post(url, {"separate": 1, "reason": "A second order"}, headers=HTMX).status_code == 204
    assert "already dealt with" in operator.post(url, {"separate": 1}, headers=HTMX).text
    drain()
    assert (sandbox.accepted(), Tally.totals(Tally.REJECTION)) == ([FIRST, SECOND], {})
    record = Record.objects.get(shared_id="a")
    for lines in (History.objects, Activity.objects):
        assert lines.filter(verb="separated").values_list("record", "reason").get() == (record.pk, "A second order")
    assert "Shares the ID" in operator.get(f"/records/{record.pk}/").text


def test_the_row_and_its_correction_are_duplicates_from_then_on(orders, submit):
    submit(orders, [{"id": "a"}])
    record = separate.send(Rejection.objects.latest("id"), SYSTEM)
    assert record.state == "invalid"
    fixed = '{"id": "a", "total": 3}'
    assert verbs.act(verbs.CORRECT, {record.pk: None}, SYSTEM, payloads={record.pk: fixed}) == {}
    taken = submit(orders, [{"id": "a"}, fixed, {"id": "a", "total": 4}])
    assert [each.result for each in taken] == ["duplicate", "duplicate", "rejected"]
    assert {each.record_id for each in taken[:2]} == {record.pk}


def test_a_row_that_is_no_conflict_is_refused(orders, submit):
    submit(orders, ["junk"])
    with pytest.raises(Problem, match="Only a row that conflicts"):
        separate.send(Rejection.objects.latest("id"), SYSTEM)


def test_the_longest_id_can_be_shared(orders, submit):
    submit(orders, [{"id": "x" * 256, "total": total} for total in (1, 2)])
    record = separate.send(Rejection.objects.latest("id"), SYSTEM)
    assert (len(record.event_id), record.shared_id) == (256, "x" * 256)


def test_a_shared_id_settles_none_of_its_records(orders, sandbox, drain, tmp_path):
    separate.send(Rejection.objects.get(), SYSTEM)
    sandbox.rule("drop")
    drain()
    assert states() == {"unknown": 2}
    (seen := tmp_path / "seen.json").write_text(json.dumps(["a"]))
    found = confirm_arrived.match(orders, seen, seen.name, SYSTEM)
    assert (found.action.total, found.shared, found.missing) == (0, 1, 0)


@pytest.mark.django_db(transaction=True)
def test_erasing_an_id_erases_all_that_share_it(orders):
    separate.send(Rejection.objects.get(), SYSTEM)
    erasure.erase(erasure.find(matching.EVENT_ID, "a", orders, SYSTEM), SYSTEM, "Asked for")
    assert not Revision.objects.exists()
