"""Serves a read-only view, built from the event stream."""
