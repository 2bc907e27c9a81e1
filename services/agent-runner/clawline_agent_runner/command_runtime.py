"""The `command` runtime: any program, in the sandbox, with the brief on its standard input."""

import json

from clawline_agent_runner.rules import rules_of
from clawline_agent_runner.runtime import Prompt, Reply
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus
from clawline_shared.contracts.jobs import AgentCommand, CommandStanding, Ending
from clawline_shared.layout import INPUT
from clawline_shared.settings import Settings
from clawline_shared.text import one_line

_NOT_RUNNABLE = (126, 127)


class CommandRuntime:
    def __init__(self, settings: Settings, bus: Bus) -> None:
        self._settings = settings
        self._bus = bus

    async def drive(self, prompt: Prompt) -> Reply:
        turn, folder = prompt.turn, prompt.folder
        # A program keeps no session, so a repair turn gets the whole brief again.
        brief = folder.artifacts / "brief-1.md"
        parts = [rules_of(prompt.agent, self._settings), brief.read_text("utf-8")]
        parts += [prompt.text] if turn.repair else []
        folder.give("prompt.md", "\n\n".join(parts))
        task = {
            "agent": prompt.agent,
            "duty": turn.assignment.duty,
            "phase": turn.phase,
            "title": turn.title,
            "attempt": turn.attempt,
            "turn": turn.number,
            "repair": turn.repair,
        }
        folder.give("task.json", json.dumps(task))
        subject, ended = subjects.shell(self._bus.node, "agent"), None
        command = AgentCommand(
            ticket=prompt.ticket, turn=turn.number, prompt_file=f"{INPUT}/prompt.md"
        )
        prompt.on_start("")
        while not ended:
            ended = (await self._bus.insist(subject, command, CommandStanding)).ended
        if ended.interrupted:
            return Reply(Ending.INTERRUPTED)
        (folder.artifacts / f"output-{turn.number}.log").write_text(ended.output, "utf-8")
        if ended.timed_out:
            return Reply(Ending.DEADLINE)
        if not ended.exit_code:
            return Reply(Ending.FINISHED)
        detail = f"CLAWLINE_AGENT_COMMAND exited with {ended.exit_code}: "
        detail += one_line(ended.output[-400:], 400)
        return Reply(
            Ending.UNAVAILABLE if ended.exit_code in _NOT_RUNNABLE else Ending.CRASHED, detail
        )

    async def explain_stop(self, prompt: Prompt, reply: Reply) -> Reply:
        return reply

    async def retire(self, session: str) -> None:
        """A program has no session. Closing its ticket has ended it."""

    async def close(self) -> None:
        """It holds nothing open."""
