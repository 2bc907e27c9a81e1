"""A check gives a line of good news, or raises what is wrong and how to cure it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from clawline_shared.errors import ClawlineError


class DoubtError(ClawlineError):
    """Worth a look, but no failure."""

    def __init__(self, message: str) -> None:
        super().__init__("DOUBT", message)


def fault(message: str) -> ClawlineError:
    return ClawlineError("CHECK_FAILED", message)


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "warn", "fail"]
    detail: str


@dataclass
class Findings:
    on_finding: Callable[[Finding], None]
    made: list[Finding] = field(default_factory=list)

    async def check(self, name: str, check: Awaitable[str]) -> bool:
        try:
            finding = Finding(name, "ok", await check)
        except ClawlineError as error:
            finding = Finding(name, "warn" if error.code == "DOUBT" else "fail", error.message)
        self.made.append(finding)
        self.on_finding(finding)
        return finding.result == "ok"
