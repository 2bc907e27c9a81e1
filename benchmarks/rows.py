"""One line of a benchmark's result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    target: str = ""
    # None for a figure that has no target, such as a peer's.
    met: bool | None = None


def under(name: str, value: float, unit: str, limit: float) -> Row:
    return Row(name, value, unit, f"under {limit:g}", value < limit)


def at_least(name: str, value: float, unit: str, limit: float) -> Row:
    return Row(name, value, unit, f"at least {limit:g}", value >= limit)
