"""Who may start, cancel and resume an action, and whom history then names."""

import pytest

from ledger import actions
from ledger.accounts import tokens, users
from ledger.models import History, Record
from ledger.roles import SYSTEM, Actor, Forbidden
from ledger.transitions import verbs
from tests.support.bench import payload


@pytest.fixture
def person():
    def add(name, role):
        users.add(name, role, SYSTEM)
        return Actor.of(users.named(name))

    return add


def corrections(actor):
    items = [actions.Item(each.pk, payload=payload(each.event_id, fixed=True)) for each in Record.objects.all()]
    return actions.preview(verbs.CORRECT, items, actor, "all")


def halted(bench, turn, actor):
    action = turn(actions.start(corrections(actor), actor))
    bench.answer("permanent")
    assert turn(action).status == "halted"
    return action


def named_in_history(verb):
    return list(History.objects.filter(verb=verb).order_by("id").values_list("actor", flat=True))


def test_support_cannot_steer_a_correction_of_records_that_it_may_not_correct(failed, turn, person, client_as):
    bench, olga, sam = failed(30), person("olga", "operator"), person("sam", "support")
    with pytest.raises(Forbidden, match="operator role"):
        actions.start(corrections(olga), sam)
    action = halted(bench, turn, olga)
    client, token = client_as("support", "sam"), {"authorization": f"Bearer {tokens.add('desk', 'support', SYSTEM)}"}
    for step in ("go-on", "cancel"):
        assert client.post(f"/actions/{action.pk}/{step}/").status_code == 403
    for step in ("resume", "cancel"):
        assert (
            client.post(f"/api/v1/actions/{action.pk}/{step}", "{}", "application/json", headers=token).status_code
            == 403
        )
    assert 'id="steering"' not in client.get(f"/actions/{action.pk}/").text
    assert 'id="steering"' in client_as("operator").get(f"/actions/{action.pk}/").text
    assert (turn(action).status, action.done) == ("halted", 20)


def test_whoever_resumes_is_named_for_the_rest(failed, turn, person):
    bench = failed(30, "permanent")
    action = halted(bench, turn, person("olga", "operator"))
    actions.go_on(action, person("sam", "support"), careful=False)
    assert (turn(action).actor, action.status) == ("olga", "done")
    assert named_in_history("correct") == ["olga"] * 20 + ["sam"] * 10


@pytest.mark.parametrize(
    "lose",
    [
        lambda: users.disable("olga", SYSTEM),
        lambda: users.set_role("olga", "support", SYSTEM),
        lambda: users.named("olga").delete(),
        lambda: tokens.revoke("script", SYSTEM),
    ],
    ids=["disabled", "demoted", "deleted", "revoked"],
)
def test_an_action_halts_once_its_starter_has_lost_the_right(failed, turn, person, lose, request):
    bench, olga = failed(30), person("olga", "operator")
    if request.node.callspec.id == "revoked":
        olga = tokens.authenticate(tokens.add("script", "operator", SYSTEM))
    action = turn(actions.start(corrections(olga), olga))
    bench.answer("succeeded")
    lose()
    assert (turn(action).status, action.done, "no longer has the right" in action.note) == ("halted", 20, True)
    actions.go_on(action, person("omar", "operator"), careful=False)
    assert (turn(action).status, named_in_history("correct")[19:21]) == ("done", [olga.name, "omar"])


def test_a_demotion_that_leaves_the_right_halts_nothing(failed, turn, person):
    bench, olga = failed(30, "permanent"), person("olga", "operator")
    action = turn(actions.start(corrections(olga), olga))
    bench.answer("succeeded")
    users.set_role("olga", "support", SYSTEM)
    assert (turn(action).status, action.done) == ("running", 30)
