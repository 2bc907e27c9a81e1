"""Measurements against the speed targets. docs/performance.md gives the methods."""
