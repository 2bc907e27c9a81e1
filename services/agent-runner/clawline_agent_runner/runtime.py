"""What drives an agent through one turn."""

from dataclasses import dataclass
from importlib import resources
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


@dataclass(frozen=True)
class Reply:
    ending: Ending
    detail: str = ""
    model: str | None = None
    prompt_report: dict[str, Any] | None = None


class Runtime(Protocol):
    async def drive(self, prompt: Prompt) -> Reply:
        """Run a turn to its end, reporting tokens to the lease. Cancelling it stops the agent."""

    async def last_words(self, session: str) -> str:
        """What the agent last said, for a hand-over note."""

    async def retire(self, session: str) -> None:
        """Make sure that the session never runs again."""

    async def close(self) -> None: ...


def rules_of(agent: Agent) -> str:
    roles = resources.files(__package__) / "roles"
    names = [agent] if agent is Agent.MANAGER else [agent, "every-worker"]
    return "\n".join((roles / f"{name}.md").read_text("utf-8") for name in names)
