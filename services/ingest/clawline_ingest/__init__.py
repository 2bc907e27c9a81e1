"""Turns staged files into published artifacts, or into failure receipts."""
