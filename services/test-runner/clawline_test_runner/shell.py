"""The agents' shell. A ticket selects one run's folder, and works only while its turn lasts."""

import asyncio
import secrets
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path
from weakref import WeakValueDictionary

from clawline_shared.contracts.jobs import (
    AgentCommand,
    CommandEnded,
    CommandStanding,
    Done,
    ShellClose,
    ShellGrant,
)
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import INPUT, REPO, STAGING
from clawline_shared.redaction import MASK, mask_secrets
from clawline_shared.settings import Settings
from clawline_shared.text import abridge
from clawline_test_runner.bench import Bench
from clawline_test_runner.sandbox import WORK, Finished, Mount, StoppedError
from clawline_test_runner.tickets import Tickets
from clawline_test_runner.workbench import Workbench

OUTPUT_LIMIT = 12_000
DESCRIPTION = (
    "Run a shell command in repo/, with the project's dependencies and no network. Each call is a "
    f"new sandbox: only changes to a writable repo/ last. It shows {OUTPUT_LIMIT:,} characters."
)
# Linux refuses a longer argument.
_SCRIPT_LIMIT = 100_000
_AGENT_INSIDE = "/agent"
# A reply that is long in coming could be lost unnoticed, so the asker has to ask again.
_REPLY_SECONDS = 1
_INTERRUPTED = CommandEnded(exit_code=137, timed_out=False, output="", interrupted=True)


class Shell:
    def __init__(self, settings: Settings, workbench: Workbench) -> None:
        self._settings = settings
        self._workbench = workbench
        self._tickets = Tickets(settings.layout.sandbox)
        self._running: dict[str, set[asyncio.Task[Finished]]] = defaultdict(set)
        self._opening = WeakValueDictionary[str, asyncio.Lock]()
        self._agents: dict[str, asyncio.Task[CommandEnded]] = {}

    async def open(self, grant: ShellGrant) -> Done:
        """Fails if there is no sandbox, so that no token is spent without one."""
        bench = await self._bench(grant)
        # A request that takes long is repeated. Its repeats wait, and find the work done.
        async with self._opening.setdefault(grant.ticket, asyncio.Lock()):
            if self._tickets.is_new(grant):
                if grant.fresh:
                    await asyncio.to_thread(bench.lend_built_files, self._folder(grant) / REPO)
                self._tickets.open(grant)
        return Done()

    async def close(self, closing: ShellClose) -> Done:
        """Returns once nothing runs under the ticket. Only then may the host read the folder."""
        if not self._tickets.close(closing):
            return Done()
        running: list[asyncio.Task[object]] = [*self._running.pop(closing.ticket, ())]
        running += filter(None, [self._agents.pop(closing.ticket, None)])
        await _end(running)
        return Done()

    async def stop(self) -> None:
        """End every command. Tickets stay valid for the next process."""
        await _end([*self._agents.values(), *chain(*self._running.values())])

    async def run(self, ticket: str, command: str) -> str:
        if "\0" in command or len(command.encode(errors="replace")) > _SCRIPT_LIMIT:
            raise ClawlineError("BAD_COMMAND", "The command is too long, or holds a NUL byte.")
        ticket = ticket.strip()
        seconds = self._tickets.grant(ticket).environment.project.test_seconds
        finished = await self._start(ticket, command, seconds or self._settings.test_seconds)
        text = abridge(finished.text, OUTPUT_LIMIT)
        if len(finished.text) > OUTPUT_LIMIT:
            name = f"{INPUT}/output-{secrets.token_hex(3)}.txt"
            (self._folder(self._tickets.grant(ticket)) / name).write_bytes(finished.output)
            text += f"\n[The whole output is in ../{name}. Use grep or sed -n on it in this shell.]"
        ending = "stopped at the deadline" if finished.timed_out else f"exit {finished.exit_code}"
        return f"{text.rstrip()}\n[{ending}]".lstrip("\n")

    async def run_agent(self, asked: AgentCommand) -> CommandStanding:
        if self._tickets.grant(asked.ticket).turn != asked.turn:
            raise ClawlineError("BAD_TICKET", "The turn has ended.")
        if asked.ticket not in self._agents:
            if not self._tickets.start_agent(asked.ticket):
                return CommandStanding(ended=_INTERRUPTED)
            self._agents[asked.ticket] = asyncio.create_task(self._run_agent(asked))
        agent = self._agents[asked.ticket]
        await asyncio.wait([agent], timeout=_REPLY_SECONDS)
        return CommandStanding(
            ended=agent.result() if agent.done() and not agent.cancelled() else None
        )

    async def _run_agent(self, asked: AgentCommand) -> CommandEnded:
        """The `command` runtime. Its program, variables and network are the user's settings."""
        settings = self._settings
        if not settings.agent_command:
            raise ClawlineError("BAD_SETTING", "The command runtime needs CLAWLINE_AGENT_COMMAND.")
        known = settings.variables()
        granted = {name: known.get(name.upper(), "") for name in settings.agent_variables}
        if unset := [name for name, value in granted.items() if not value]:
            raise ClawlineError(
                "BAD_SETTING", f"CLAWLINE_AGENT_VARIABLES names {unset[0]}, which is not set."
            )
        mounts = []
        if settings.agent_mount:
            if not (source := settings.resolve(settings.agent_mount)).exists():
                raise ClawlineError("BAD_SETTING", f"CLAWLINE_AGENT_MOUNT: {source} is missing.")
            mounts.append(Mount(source, _AGENT_INSIDE))
        try:
            finished = await self._start(
                asked.ticket,
                f'cd {WORK} && exec < "$CLAWLINE_PROMPT" && {settings.agent_command}',
                float("inf"),
                mounts,
                {**granted, "CLAWLINE_PROMPT": f"{WORK}/{asked.prompt_file}"},
                network=settings.agent_network,
            )
        except StoppedError:
            return _INTERRUPTED
        output = finished.text
        for value in granted.values():
            output = output.replace(value, MASK)
        return CommandEnded(
            exit_code=finished.exit_code,
            timed_out=finished.timed_out,
            output=(await asyncio.to_thread(mask_secrets, output))[-OUTPUT_LIMIT:],
        )

    async def _bench(self, grant: ShellGrant) -> Bench:
        workbench = self._workbench
        return await workbench.patiently(
            lambda: workbench.bench(grant.repository, grant.environment)
        )

    def _folder(self, grant: ShellGrant) -> Path:
        return self._settings.layout.worktree(*grant.scope.parts)

    async def _start(
        self,
        ticket: str,
        script: str,
        seconds: float,
        mounts: list[Mount] | None = None,
        variables: dict[str, str] | None = None,
        *,
        network: bool = False,
    ) -> Finished:
        grant = self._tickets.grant(ticket)
        # Mounted one by one, so that none of the three can be swapped for a link to the host.
        own = [
            Mount(self._folder(grant) / name, f"{WORK}/{name}", writable)
            for name, writable in ((REPO, grant.writes), (INPUT, False), (STAGING, True))
        ]

        async def run() -> Finished:
            bench = await self._bench(grant)
            left = min(seconds, grant.expires_at - time.time())
            every = own + (mounts or [])
            return await bench.run(script, every, left, variables=variables, network=network)

        running, task = self._running[ticket], asyncio.create_task(run())
        running.add(task)
        task.add_done_callback(running.discard)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise ClawlineError("BAD_TICKET", "The turn has ended.")
        return task.result()


async def _end(tasks: list[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
