"""Contracts, bus, settings, logging, errors and redaction: what every service shares."""

VERSION = "0.2.0"
