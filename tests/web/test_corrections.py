import re

from ledger.transitions import verbs


def test_a_new_verb_for_support_is_offered_in_the_queue_and_the_editor(
    destination, submit, record, client_as, monkeypatch
):
    for name, role in (("flag", "support"), ("escalate", "operator")):
        verb = verbs.Verb(name, name.title(), "noted", verbs.NOTE.apply, **{role: verbs.FIXABLE})
        monkeypatch.setitem(verbs.VERBS, name, verb)
    submit(destination(schema='{"required": ["total"]}'), [{"id": "a"}])
    support = client_as("support")
    for url in ("/corrections/?view=invalid", f"/corrections/{record('a').pk}/"):
        offered = set(re.findall(r"/actions/new/(\w+)/", support.get(url).text))
        assert offered - {"hand_back"} == {"take", "assign", "discard", "note", "flag"}
