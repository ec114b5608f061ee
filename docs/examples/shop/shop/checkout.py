from django.db import transaction

import ledger


@transaction.atomic
def place_order(order_id, total, charge):
    ledger.enqueue("orders", [{"id": order_id, "total": total}])
    charge(total)  # If this raises, the order is never sent.
