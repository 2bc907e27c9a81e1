"""What a sandbox is asked to do, and what it reports."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from clawline_shared.contracts.evidence import Limits, SandboxFacts, Service
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import REPO
from clawline_shared.redaction import mask_secrets

WORK = "/work"
REPO_INSIDE = f"{WORK}/{REPO}"
HOME_INSIDE = "/home/sandbox"
DEPENDENCIES = "/deps"
NOBODY = 65534

_HEAD_BYTES = 256 * 1024
_TAIL_BYTES = 768 * 1024


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Command:
    script: str
    image: str
    seconds: float
    mounts: list[Mount] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    network: bool = False
    limits: Limits = field(default_factory=Limits)
    # They run for as long as the command, and share its loopback, which leads nowhere else.
    services: dict[str, Service] = field(default_factory=dict)


@dataclass(frozen=True)
class Finished:
    exit_code: int
    timed_out: bool
    output: bytes
    facts: SandboxFacts

    @cached_property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @cached_property
    def masked(self) -> str:
        """Cut this and never `text`: the rest of a credential that was cut matches no pattern."""
        return mask_secrets(self.text)


class Sandbox(Protocol):
    async def identity(self, image: str) -> str:
        """Name the programs inside, for cache keys. Raise if the sandbox cannot run."""

    async def run(self, command: Command) -> Finished:
        """Run a shell script in the repository. No process of it outlives the call."""

    async def sweep(self) -> None:
        """Remove what a killed test-runner left running."""

    async def comes_back(self) -> bool:
        """After it has failed: wait a while for it, and tell whether another try is worth it."""

    async def remove_stopped(self) -> int:
        """Remove, and count, what has ended and was left. Safe while commands run."""

    def close(self) -> None: ...


class UnavailableError(ClawlineError):
    """The sandbox itself failed, which says nothing about the command."""

    def __init__(self, message: str) -> None:
        super().__init__("SANDBOX_UNAVAILABLE", message)


class StoppedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The sandbox was stopped from outside while it ran. Resume the workflow.")


class CappedOutput:
    """Keeps the start and the end of any amount of output."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > _HEAD_BYTES + 2 * _TAIL_BYTES:
            self._trim()

    def value(self) -> bytes:
        self._trim()
        gap = f"\n[… {self._dropped:,} bytes left out …]\n".encode() if self._dropped else b""
        return bytes(self._kept[:_HEAD_BYTES] + gap + self._kept[_HEAD_BYTES:])

    def _trim(self) -> None:
        excess = max(0, len(self._kept) - _HEAD_BYTES - _TAIL_BYTES)
        del self._kept[_HEAD_BYTES : _HEAD_BYTES + excess]
        self._dropped += excess
