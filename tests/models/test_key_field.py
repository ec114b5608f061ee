from django.db import connection

from ledger.models import GroupWakeup


def test_keys_can_be_bulk_created_and_sort_by_their_bytes(db):
    GroupWakeup.objects.bulk_create([GroupWakeup(destination_id=1, group_key=key) for key in ("é", "a", "B")])
    assert list(GroupWakeup.objects.order_by("group_key").values_list("group_key", flat=True)) == ["B", "a", "é"]
    with connection.cursor() as cursor:
        column = connection.introspection.get_table_description(cursor, "ledger_groupwakeup")
    collations = {each.name: each.collation for each in column}
    assert collations["group_key"] == ("C" if connection.vendor == "postgresql" else None)
