import unittest

from basket.totals import total


class TotalTest(unittest.TestCase):
    def test_empty_basket(self):
        self.assertEqual(total([]), 0)

    def test_quantities(self):
        self.assertEqual(total([(250, 2), (100, 1)]), 600)
