"""Decides the next step of each workflow, and records it."""
