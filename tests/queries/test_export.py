from ledger.queries.export import describe
from tests.support.bench import Bench


def test_a_record_has_its_entry_id_while_it_is_being_sent_and_after(db):
    bench = Bench()
    ids = [taken.record_id for taken in bench.add(*range(12))]
    calls = bench.claim(room=2)
    places = [(call.batch_id, str(place)) for call in calls for place in range(len(call.rows))]
    assert len(places) == 12
    assert [(row.batch, row.entry_id) for row in describe(ids)] == places
    bench.reply(calls[0], "succeeded")
    assert [(row.batch, row.entry_id) for row in describe(ids)] == places
