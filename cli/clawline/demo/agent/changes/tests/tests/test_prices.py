import unittest

from basket.discounts import discounted
from basket.money import as_dollars


class PriceTest(unittest.TestCase):
    def test_percentage_off(self):
        self.assertEqual(discounted(1000, 25), 750)
        self.assertEqual(discounted(999, 50), 499)

    def test_percentage_out_of_range(self):
        for percent in (-1, 101):
            with self.assertRaises(ValueError):
                discounted(1000, percent)

    def test_dollars(self):
        self.assertEqual(as_dollars(123450), "$1,234.50")
        self.assertEqual(as_dollars(-5), "-$0.05")
