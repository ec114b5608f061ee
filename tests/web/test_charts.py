import re
from datetime import UTC, datetime

import pytest

from ledger.web import charts


@pytest.mark.parametrize("hour", [0, 9, 13, 23])
def test_a_day_is_named_under_its_own_noon(db, hour):
    svg, _ = charts.outcomes(charts.SPANS["7d"], datetime(2030, 1, 9, hour, tzinfo=UTC))
    named = re.findall(r"From (\w+) (\d\d):00: none</title><rect [^>]*></g><text [^>]*>(\w+) ", svg)
    assert len(named) == 7
    assert all(day == name and 6 < int(start) <= 12 for day, start, name in named)
