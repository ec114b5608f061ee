from decimal import Decimal
from unittest.mock import Mock

from django.test import TestCase

from ledger import testing
from shop.checkout import place_order


class CheckoutTests(TestCase):
    def setUp(self):
        testing.add_destination("orders", schema={"required": ["total"]})

    def test_a_paid_order_is_sent(self):
        place_order("A-1", Decimal("10.10"), charge=Mock())
        self.assertEqual(testing.outbox("orders"), [{"id": "A-1", "total": 10.1}])

    def test_a_declined_order_is_not(self):
        with self.assertRaises(ValueError):
            place_order("A-2", Decimal("5"), charge=Mock(side_effect=ValueError))
        self.assertEqual(testing.outbox("orders"), [])
