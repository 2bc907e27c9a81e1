"""One line of a benchmark's result."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Peer:
    name: str
    value: float
    # How many times better ours is.
    ratio: float


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    # Beside a peer, the target is for the ratio. Both are None for a figure that has no target.
    target: float | None = None
    met: bool | None = None
    peer: Peer | None = None


def under(name: str, value: float, unit: str, limit: float) -> Row:
    return Row(name, value, unit, limit, value <= limit)


def at_least(name: str, value: float, unit: str, limit: float) -> Row:
    return Row(name, value, unit, limit, value >= limit)


def beside(
    ours: Row, peer: str, value: float, times: float | None = None, *, more_is_better: bool = False
) -> Row:
    """Ours with a peer's figure from the same run. The target is to be `times` times better."""
    ratio = ours.value / value if more_is_better else value / ours.value
    met = None if times is None else ratio >= times
    return replace(ours, target=times, met=met, peer=Peer(peer, value, ratio))
