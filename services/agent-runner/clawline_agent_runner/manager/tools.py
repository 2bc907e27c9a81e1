"""All that the Manager can do. Each tool is inert without its ticket."""

import hmac
from collections.abc import Callable

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.commands import About, Page, Propose, Status, Statuses
from clawline_shared.contracts.core import Agent, Phase
from clawline_shared.credentials import ticket_for
from clawline_shared.errors import ClawlineError
from clawline_shared.mcp_http import Tool
from clawline_shared.public_text import public_text
from clawline_shared.registry import registered
from clawline_shared.settings import Settings
from clawline_shared.submitting import new_submission
from clawline_shared.text import abridge, listed

_LISTED = 10
# A model in a loop must not be able to start workflows, and spend their budgets, without end.
_MOST_UNFINISHED = 5


class Tools:
    def __init__(self, settings: Settings, bus: Bus, is_woken: Callable[[], bool]) -> None:
        self._settings = settings
        self._bus = bus
        self._is_woken = is_woken

    @property
    def described(self) -> dict[Tool, str]:
        return {
            self.submit: "Start a workflow on a registered repository, as the person asked.",
            self.status: "A workflow's verified status. With none, the repositories and workflows.",
            self.propose: "Name the phase that a workflow in NEEDS_TASK should go to, and why.",
        }

    async def submit(self, ticket: str, repository: str, request: str) -> str:
        self._admit(ticket)
        if self._is_woken():
            raise ClawlineError("NOT_NOW", "A notice is no request. Only the person's words are.")
        if not (path := registered(self._settings).get(repository.strip().lower())):
            raise ClawlineError("NOT_REGISTERED", f"That is not registered. {self._repositories()}")
        going = [each for each in await self._latest(50) if each.condition == "ACTIVE"]
        if len(going) >= _MOST_UNFINISHED:
            raise ClawlineError(
                "NOT_NOW", f"{len(going)} workflows are at work. Wait for one to end."
            )
        submit = await new_submission(request, path)
        return self._describe(await self._bus.ask(subjects.manager("submit"), submit, Status))

    async def status(self, ticket: str, workflow: str = "") -> str:
        self._admit(ticket)
        if workflow.strip():
            asked = About(workflow=workflow[:100])
            return self._describe(await self._bus.ask(subjects.manager("status"), asked, Status))
        rows = [f"{_standing(each)}: {each.title}" for each in await self._latest(_LISTED)]
        return public_text("\n".join([self._repositories(), *rows]), self._settings)

    async def propose(self, ticket: str, workflow: str, phase: str, reason: str) -> str:
        self._admit(ticket)
        if phase not in Phase.__members__ or not reason.strip():
            raise ClawlineError("BAD_INPUT", "Give a phase that the notice names, and a reason.")
        proposal = Propose(
            workflow=workflow[:100], phase=Phase(phase), reason=abridge(reason, 4000)
        )
        return self._describe(await self._bus.ask(subjects.manager("propose"), proposal, Status))

    def _admit(self, ticket: str) -> None:
        wanted = ticket_for(self._settings.layout, Agent.MANAGER)
        if not hmac.compare_digest(ticket.strip().encode(errors="replace"), wanted.encode()):
            raise ClawlineError("BAD_TICKET", "This ticket is not valid.")

    async def _latest(self, limit: int) -> list[Status]:
        return (
            await self._bus.ask(subjects.manager("list"), Page(limit=limit), Statuses)
        ).workflows

    def _repositories(self) -> str:
        names = listed(sorted(registered(self._settings)), 50) or "none"
        return f"Repositories: {names}. The person adds one with `clawline repo add PATH`."

    def _describe(self, status: Status) -> str:
        rows = {
            "Request": status.title,
            "Reason": abridge(status.reason or "", 2000),
            "Working on": listed(status.working_on),
            "Branch": status.branch,
            "Diff": status.diffstat,
            "Tests": status.tests,
            "Tokens": f"{status.usage.spent:,} of {status.budget:,}",
            "The person can type": "; ".join(status.next),
        }
        lines = [_standing(status), *(f"{name}: {value}" for name, value in rows.items() if value)]
        return public_text("\n".join(lines), self._settings, status.repo)


def _standing(status: Status) -> str:
    return f"{status.workflow_id} is {status.standing}"
