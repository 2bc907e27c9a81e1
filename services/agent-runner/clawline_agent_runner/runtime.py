"""What drives an agent through one turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from clawline_agent_runner.folder import RunFolder
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.jobs import Ending, Turn


@dataclass(frozen=True)
class Prompt:
    lease: Lease
    turn: Turn
    agent: Agent
    folder: RunFolder
    ticket: str
    text: str
    # For a turn that is adopted: what `on_start` was given, just before the agent first started.
    begun_in: str | None
    on_start: Callable[[str], None]


@dataclass(frozen=True)
class Reply:
    ending: Ending
    detail: str = ""
    model: str | None = None
    prompt_report: dict[str, Any] | None = None


class Runtime(Protocol):
    async def drive(self, prompt: Prompt) -> Reply:
        """Run a turn to its end, reporting tokens to the lease.

        Cancelling it stops the agent, unless the service is leaving and may adopt it.
        """

    async def explain_stop(self, prompt: Prompt, reply: Reply) -> Reply:
        """For a turn that stopped early: the agent's last words, or why it was not its fault."""

    async def retire(self, session: str) -> None:
        """Make sure that the session never runs again."""

    async def close(self) -> None: ...
