"""Pydantic models: the one source of every message, artifact and stored record."""
