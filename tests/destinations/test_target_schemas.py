"""A target's own rules as its destination's schema."""

import json
import threading
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import transaction
from django.db.models import F
from django.urls import reverse

from ledger import schemas
from ledger.corrections import proposals, schema_hints
from ledger.destinations import manage, recheck
from ledger.models import Destination, Import, Record, Rejection, TargetSchema
from ledger.providers.crm import Crm
from ledger.roles import SYSTEM
from ledger.transitions import target_schemas, verbs
from tests.providers.kinds import CRM
from tests.support.waiting import wait_until

both = pytest.mark.parametrize("kind", CRM)
TIERS = {"gold": "Gold member", "1": "Starter"}


def fields(**more_tiers):
    return [
        {"name": "code", "key": True},
        {"name": "tier", "label": "Loyalty tier", "type": "picklist", "options": TIERS | more_tiers},
        {"name": "source", "type": "picklist", "options": {"web": "Web"}, "restricted": False},
        {"name": "likes", "type": "multipicklist", "options": {"tea": "Tea", "c++ (new)": "C"}},
        {"name": "spend", "type": "double"},
        {"name": "joined", "type": "date"},
        {"name": "active", "type": "boolean"},
        {"name": "phone", "sensitive": True},
        {"name": "score", "read_only": True},
    ]


@pytest.fixture
def kind():
    return "salesforce"


@pytest.fixture
def people(transactional_db, sandbox, destination, kind, monkeypatch):
    monkeypatch.setattr(target_schemas, "PATIENCE", 60)  # For a loaded machine.
    sandbox.configure("people", fields=fields())
    return destination("people", kind)


def age(minutes):
    TargetSchema.objects.update(**{name: F(name) - timedelta(minutes=minutes) for name in ("asked_at", "read_at")})
    Record.objects.update(updated_at=F("updated_at") - timedelta(minutes=minutes))


def person(event_id, **values):
    return {"id": event_id, "code": event_id} | values


@both
def test_a_bad_value_is_caught_before_it_costs_a_call(people, sandbox, submit, drain):
    good = [{"tier": "gold"}, {"tier": 1}, {"tier": ""}, {"source": "fair"}, {"likes": "tea;c++ (new)"}]
    good += [{"spend": "12.5"}, {"spend": None}, {"joined": "2031-12-24"}, {"active": "true"}, {"phone": 5550100}]
    bad = [{"tier": "tin"}, {"likes": "tea;gin"}, {"spend": "12,5"}, {"joined": "24/12/2031"}, {"active": "maybe"}]
    good += [{"joined": 1955836800000}, {"joined": "2031-12-24T00:00:00.000+0000"}]
    bad += [{"score": 1}, {"teir": "gold"}, {"joined": "45000"}, {"joined": 2031}, {"joined": "2031-12-24T09:30:00"}]
    submit(people, [person(f"e{n}", **values) for n, values in enumerate(good + bad)])
    drain()
    invalid = Record.objects.filter(state="invalid", error_code="TargetSchemaViolation").order_by("id")
    assert [record.error_field for record in invalid] == [name for values in bad for name in values]
    assert sandbox.stats()["entries"] == sandbox.stats()["accepted"] == len(good)


@both
def test_a_spreadsheets_columns_get_their_types(people, tmp_path):
    (file := tmp_path / "people.csv").write_text(
        'id,code,spend,joined,active,tier\na,007,"1,234.50",24.12.2031,yes,1\n'
    )
    call_command("submit", "people", str(file))
    assert Record.objects.get().revisions.get().payload == (
        '{"id":"a","code":"007","spend":1234.50,"joined":"2031-12-24","active":true,"tier":"1"}'
    )


@both
def test_a_cell_with_two_meanings_is_not_left_for_the_crm_to_guess(people, sandbox, tmp_path):
    sandbox.configure("people", fields=[*fields(), {"name": "seen", "type": "datetime"}])
    manage.test(people)
    rows = ["id;code;spend;seen", "a;1;1.250;", "b;2;;2031-12-24T09:30:00", "c;1.250;1.250,00;2031-12-24 09:30 UTC"]
    (file := tmp_path / "people.csv").write_text("\n".join(rows))
    call_command("submit", "people", str(file))
    number, time, clear = Record.objects.order_by("id")
    assert (number.state, number.error_code, number.error_field) == ("invalid", "AmbiguousNumber", "spend")
    assert (time.state, clear.state) == ("invalid", "pending") and "no time zone" in time.error_message


def test_a_file_is_still_known_after_a_field_changes_its_type(people, sandbox, tmp_path):
    (file := tmp_path / "people.csv").write_text("id,code,spend\na,1,12\n")
    call_command("submit", "people", str(file))
    assert list(json.loads(Import.objects.get().layout.schema)["properties"]) == ["code", "spend", "id"]
    sandbox.configure("people", fields=[{"name": "code", "key": True}, {"name": "spend"}])
    manage.test(people)
    file.write_text("id,code,spend\na,1,12\nb,2,13\n")
    call_command("submit", "people", str(file))
    assert (Record.objects.count(), Rejection.objects.count()) == (2, 0)


@both
def test_support_gets_the_real_choices_and_a_proposed_fix(people, kind, submit, client_as):
    submit(people, [person("a", tier="Gold", source="fair")])
    page = client_as("operator").get(reverse("correct", args=[Record.objects.get().pk])).text
    assert "Loyalty tier" in page and '<option value="gold">gold (Gold member)</option>' in page
    assert ("fair (not in the list)" in page) == (kind == "salesforce")  # HubSpot lists no external options.
    assert "one of: gold, 1, no value." in page
    assert Record.objects.get().error_message == "tier: the value is not one of the field's choices"
    [part] = proposals.table(Record.objects.all(), SYSTEM).parts
    assert [row.proposed for row in part.rows] == ['"gold"']


def test_the_admins_schema_applies_as_well(people, submit):
    own = {"$defs": {"big": {"minimum": 10}}, "properties": {"spend": {"$ref": "#/$defs/big", "title": "Spent"}}}
    people = manage.change(people, {"schema": json.dumps(own)}, SYSTEM)
    taken = submit(people, [person("a", spend=1), person("b", tier="tin"), person("c", spend=10)])
    assert [each.code for each in taken] == ["SchemaViolation", "TargetSchemaViolation", ""]
    assert [schema_hints.at(people.schema, (name,)).title for name in ("spend", "tier")] == ["Spent", "Loyalty tier"]


def test_an_old_copy_is_read_afresh_before_it_condemns_but_not_for_each_record(people, sandbox, submit):
    sandbox.configure("people", fields=fields(tin="Tin"))
    age(2)
    before = sandbox.stats()["calls.describe"]
    assert submit(people, [person("a", tier="tin")])[0].code == ""
    assert all(submit(people, [person(f"e{n}", tier="lead")])[0].code for n in range(3))
    assert sandbox.stats()["calls.describe"] == before + 1


def test_a_correction_to_a_new_choice_is_not_refused(people, sandbox, submit, client_as):
    submit(people, [person("a", tier="lead")])
    sandbox.configure("people", fields=fields(tin="Tin"))
    age(2)
    page = client_as("operator").get(reverse("correct", args=[Record.objects.get().pk])).text
    assert '<option value="tin">tin (Tin)</option>' in page


@pytest.mark.parametrize("door", ["editor", "intake"])
def test_nobody_waits_for_a_hung_target_and_its_late_answer_is_kept(
    people, sandbox, submit, client_as, monkeypatch, door
):
    submit(people, [person("a", tier="tin")])
    sandbox.configure("people", fields=fields(tin="Tin"))
    age(2)
    awake, describe, before = threading.Event(), Crm.describe, set(threading.enumerate())
    monkeypatch.setattr(target_schemas, "PATIENCE", 0.01)
    monkeypatch.setattr(Crm, "describe", lambda crm: (awake.wait(120), describe(crm))[1])
    if door == "editor":
        page = client_as("operator").get(reverse("correct", args=[Record.objects.get().pk])).text
        assert "gold (Gold member)" in page and "tin (Tin)" not in page
    else:
        assert submit(people, [person("b", tier="tin")])[0].code == "TargetSchemaViolation"
    awake.set()
    wait_until(lambda: all(each.name != "rules" for each in set(threading.enumerate()) - before))
    recheck.recheck_some()
    assert {record.state for record in Record.objects.all()} == {"pending"}


def test_what_a_transaction_condemned_goes_in_its_turn_once_the_rules_are_read(people, sandbox, submit, drain):
    sandbox.configure("people", fields=fields(tin="Tin"))
    age(2)
    before = sandbox.stats()
    with transaction.atomic():
        submit(people, [person("a", tier="tin"), person("a", id="later", tier="gold"), person("b", tier="lead")])
    assert (sandbox.stats(), Record.objects.filter(state="invalid").count()) == (before, 2)
    drain()
    assert [json.loads(text)["tier"] for text in sandbox.accepted("people")] == ["tin", "gold"]
    assert Record.objects.get(state="invalid").event_id == "b"
    call_command("verify")


def test_records_that_wait_are_let_go_when_the_rules_change_later(people, sandbox, submit, monkeypatch):
    monkeypatch.setattr(recheck, "STEP", 2)
    submit(people, [person(f"e{n}", tier="tin") for n in range(5)])
    verbs.act(verbs.SEND_FOR_CORRECTION, {Record.objects.get(event_id="e0").pk: None}, SYSTEM)
    age(2)
    recheck.recheck_some()
    sandbox.configure("people", fields=fields(tin="Tin"))
    age(5)
    recheck.recheck_some()
    assert not Record.objects.filter(state="pending").exists()
    age(11)
    recheck.recheck_some()
    assert [record.state for record in Record.objects.order_by("id")] == ["correcting", *["pending"] * 4]
    age(60)
    before = sandbox.stats()
    recheck.recheck_some()
    assert sandbox.stats() == before


def test_a_test_reads_the_rules_at_once_and_keeps_them_off_the_destinations_row(people, sandbox):
    sandbox.configure("people", fields=fields(tin="Tin"))
    assert manage.test(people).words.endswith("Its rules for a record have been read.")
    people = Destination.objects.get()
    assert '"tin"' in people.schema and len(json.dumps(people.facts)) < 100


def test_rules_that_may_no_longer_be_read_condemn_nothing(people, sandbox, submit):
    sandbox.rule("denied", operation="describe")
    age(2)
    assert submit(people, [person("a", tier="tin")])[0].code == ""


def test_another_target_brings_its_own_rules(people):
    assert "Loyalty" not in manage.change(people, {"object": "Lead"}, SYSTEM).schema


@pytest.mark.parametrize("whose", ["target's", "admin's"])
def test_a_record_that_came_in_under_other_rules_is_checked_again(people, sandbox, submit, drain, whose):
    submit(people, [person("a", tier="gold"), person("b", tier="1")])
    if whose == "target's":
        sandbox.configure("people", fields=[fields()[0], fields()[1] | {"options": {"gold": "Gold member"}}])
        target_schemas.read(people)
    else:
        call_command("destination", "set", "people", 'schema={"properties": {"tier": {"const": "gold"}}}')
    drain()
    outcomes = Record.objects.order_by("id").values_list("state", "attempts")
    assert list(outcomes) == [("succeeded", 1), ("invalid", 0)]


def test_only_a_record_that_passed_the_same_rules_is_spared_a_second_check(people, submit, drain, monkeypatch):
    submit(people, [person("a", tier="gold"), person("b", tier="tin")])
    invalid = dict(Record.objects.filter(event_id="b").values_list("id", "version"))
    verbs.act(verbs.REQUEUE_INVALID, invalid, SYSTEM, "Try it again.")
    checked, flaws = set(), schemas.flaws
    monkeypatch.setattr(schemas, "flaws", lambda rules, doc, code: checked.add(doc["id"]) or flaws(rules, doc, code))
    drain()
    outcomes = Record.objects.order_by("id").values_list("state", "attempts")
    assert (list(outcomes), checked) == ([("succeeded", 1), ("invalid", 0)], {"b"})
