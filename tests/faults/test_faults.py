from collections import Counter

import pytest

from tests.faults import orders
from tests.faults.orders import FIFO, STANDARD, payload_of
from tests.faults.run import Embedded, ScaledOut

RECORDS = 6000


def assert_promises_hold(run):
    figures = run.run()
    assert {name: figures[name] for name in orders.MUST_BE_ZERO if figures[name]} == {}, figures
    assert run.problems == []
    assert figures["succeeded"] + figures["refused"] + figures["unknown"] == RECORDS
    assert figures["succeeded"] > RECORDS / 2


@pytest.mark.slow
@pytest.mark.once
def test_the_embedded_set_up_keeps_its_promises_through_faults(tmp_path):
    assert_promises_hold(Embedded(tmp_path, RECORDS, kills=3))


@pytest.mark.slow
@pytest.mark.once
def test_three_workers_and_two_beats_keep_their_promises_through_faults(tmp_path, needs_postgres, redis):
    assert_promises_hold(ScaledOut(tmp_path, RECORDS, kills=3))


def test_the_comparison_sees_each_kind_of_broken_promise():
    states = dict.fromkeys(range(1001), "succeeded") | {3: "exhausted", 4: "pending", 498: "invalid", 997: "invalid"}
    copies = dict.fromkeys(states, 1) | {2: 0, 4: 0, 6: 2, 7: 2, 8: 3, 498: 0, 997: 0}
    del states[1]
    exported, accepted = {STANDARD: [], FIFO: []}, {STANDARD: [], FIFO: []}
    for number, state in states.items():
        record = {"event_id": str(number), "state": state, "payload": payload_of(number)}
        exported[orders.destination_of(number)].append(record)
        accepted[orders.destination_of(number)] += [payload_of(number)] * copies[number]
    accepted[FIFO].reverse()  # 0 and 1000 are one customer's.

    figures = orders.compare(1001, exported, accepted, Counter(["7", "8"]))

    assert [figures[name] for name in orders.MUST_BE_ZERO] == [2, 1, 1, 2, 1]
    assert (figures["duplicated by a person's choice"], figures["refused"]) == (1, 2)
