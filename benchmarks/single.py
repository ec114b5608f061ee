"""One record at a time, by `enqueue` and by the API, beside one `Model.objects.create` and a view that does one."""

import io
import statistics

from benchmarks.rig import heading, inside, orders, report, seconds
from benchmarks.workers import peer_site

WAYS = (("enqueue", "Model.objects.create"), ("API", "A view that does one"))


def poster(path, **headers):
    """Posts a line straight to the WSGI application. Django's test client would add as much as a small view takes."""
    from django.core.wsgi import get_wsgi_application
    from django.test import RequestFactory

    application = get_wsgi_application()
    shared = RequestFactory().post(path, "{}", "application/x-ndjson", headers={"host": "localhost", **headers}).environ

    def post(line):
        body = {"wsgi.input": io.BytesIO(line.encode()), "CONTENT_LENGTH": str(len(line))}
        response = application(shared | body, lambda status, headers: None)
        response.close()
        assert response.status_code == 200, response.content

    return post


def times(ways, model, count, prefix):
    """The median seconds that each way takes over a record."""
    before, found = model.objects.count(), []
    for number, way in enumerate(ways):
        lines = iter(list(orders(count, f"{prefix}-{number}")))
        found.append(seconds(lambda way=way, lines=lines: way(next(lines)), count))
    assert model.objects.count() == before + count * len(ways)
    return found


def ours(count, prefix):
    import ledger
    from ledger.accounts import tokens
    from ledger.models import Record
    from ledger.roles import SYSTEM

    bearer = f"Bearer {tokens.add(prefix, 'producer', SYSTEM)}"
    post = poster("/api/v1/destinations/orders/records", authorization=bearer)
    return times([lambda line: ledger.enqueue("orders", [line]), post], Record, count, prefix)


def plain(count, prefix):
    from django.core.management import call_command

    from benchmarks.peers.models import Outgoing
    from benchmarks.peers.urls import create

    call_command("migrate", run_syncdb=True, verbosity=0)
    return times([create, poster("/outgoing")], Outgoing, count, prefix)


def run(rig):
    heading("One record at a time on PostgreSQL")
    count = rig.size(400)
    with rig.sandbox() as sandbox, rig.installation("PostgreSQL") as site, peer_site(rig, sandbox) as peer:
        site.add_destination("orders", "sqs", **sandbox.settings())
        rounds = [
            inside(site, "benchmarks.single:ours", count, name) + inside(peer, "benchmarks.single:plain", count, name)
            for name in "abc"
        ]
    medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
    for (way, other), took, usual in zip(WAYS, medians[:2], medians[2:], strict=True):
        report(other, f"{1 / usual:,.0f}/s")
        report(way, f"{1 / took:,.0f}/s", took / usual, "as long", "at most 3")
