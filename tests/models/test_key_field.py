from django.db import connection

from ledger.models import Vacancy


def test_keys_can_be_bulk_created_and_sort_by_their_bytes(db):
    Vacancy.objects.bulk_create([Vacancy(destination_id=1, group_key=key) for key in ("é", "a", "B")])
    assert list(Vacancy.objects.order_by("group_key").values_list("group_key", flat=True)) == ["B", "a", "é"]
    with connection.cursor() as cursor:
        column = connection.introspection.get_table_description(cursor, "ledger_vacancy")
    collations = {each.name: each.collation for each in column}
    assert collations["group_key"] == ("C" if connection.vendor == "postgresql" else None)
