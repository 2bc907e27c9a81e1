"""Housekeeping between the services."""

from clawline_shared.contracts.core import Record, Scope


class Scopes(Record):
    runs: list[Scope]


class Tidied(Record):
    """How many of each thing were removed."""

    removed: dict[str, int] = {}


class Copied(Record):
    """A consistent copy of `control.db`, under the runtime root. The asker deletes it."""

    name: str
