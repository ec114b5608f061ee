from datetime import UTC, datetime, timedelta

import pytest

from ledger.errors import Problem
from ledger.models import Activity
from ledger.web.paging import paginate

START = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("order", [("-id",), ("at", "id"), ("-at", "id"), ("actor", "-at", "-id")])
@pytest.mark.parametrize("count", [0, 4, 12, 13])
def test_walking_either_way_meets_each_row_once(db, rf, order, count):
    Activity.objects.bulk_create(
        Activity(at=START + timedelta(microseconds=n * 7 % 3), actor=f"a&{n % 2} +") for n in range(count)
    )
    pages = [paginate(rf.get("/list/?kept=1"), Activity.objects.all(), order, 4)]
    while pages[-1].next_url:
        assert "kept=1" in pages[-1].next_url
        pages.append(paginate(rf.get(pages[-1].next_url), Activity.objects.all(), order, 4))
    assert [row for page in pages for row in page] == list(Activity.objects.order_by(*order))

    page = pages.pop()
    while page.previous_url:
        page = paginate(rf.get(page.previous_url), Activity.objects.all(), order, 4)
        assert page == pages.pop()
    assert not pages


@pytest.mark.parametrize(
    "query", ["after=1", "after=x&after=1", "before=2030-01-01&before=" + "9" * 30, "after=&after="]
)
def test_a_damaged_cursor_is_a_problem(db, rf, query):
    with pytest.raises(Problem, match="damaged"):
        paginate(rf.get(f"/?{query}"), Activity.objects.all(), ("at", "id"))
