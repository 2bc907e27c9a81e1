"""Prices a shopping basket, in whole cents."""
