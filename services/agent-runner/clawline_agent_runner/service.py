"""Binds the agent-runner's subjects to its handlers."""

import asyncio
import functools
from collections.abc import Callable

from clawline_agent_runner.closing import Closer
from clawline_agent_runner.command_runtime import CommandRuntime
from clawline_agent_runner.conversations.recorder import Recorder
from clawline_agent_runner.openclaw.runtime import OpenClawRuntime
from clawline_agent_runner.repositories import Repositories
from clawline_agent_runner.runtime import Runtime
from clawline_agent_runner.shell import Shell
from clawline_agent_runner.turns import Turns
from clawline_shared.bus import subjects
from clawline_shared.bus.worker import Handler, Worker, worker_service
from clawline_shared.contracts.jobs import CommitCheck, Done, Export, WorkSoFar
from clawline_shared.contracts.upkeep import Tidied
from clawline_shared.exclusive import listen
from clawline_shared.settings import Settings
from clawline_shared.transfer import Courier
from clawline_shared.upkeep import hourly

_GIT_SLOTS = 4


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    async with worker_service(settings, subjects.User.AGENT_RUNNER) as bus:
        by_command = settings.agent_runtime == "command"
        runtime: Runtime = (
            CommandRuntime(settings, bus) if by_command else OpenClawRuntime(settings)
        )
        recorder, repositories = Recorder(settings, bus), Repositories(settings)
        shell = Shell(bus)
        turns = Turns(settings.layout, shell, runtime, recorder)
        closer = Closer(bus, shell, runtime, turns)
        handlers: dict[str, tuple[Handler, int]] = {
            "turn": (turns.take, settings.agent_slots),
            "close": (closer.close, _GIT_SLOTS + settings.agent_slots),
            "pin": (repositories.pin, _GIT_SLOTS),
            "merge": (repositories.merge, _GIT_SLOTS),
            "cite": (repositories.cite, _GIT_SLOTS),
            "deliver": (repositories.deliver, _GIT_SLOTS),
        }
        at_home = not settings.is_worker_node

        async def tidy(asked: Done) -> Tidied:
            folders = await closer.clear_ended_runs()
            return Tidied(removed={"worktrees": folders, "messages": recorder.forget_old_runs()})

        await bus.answer(subjects.tidy(bus.user, bus.node), Done, tidy)
        if at_home:
            await bus.answer(subjects.commit_check(bus.node), CommitCheck, repositories.check)
            so_far = functools.partial(subjects.work_so_far, bus.node)
            await bus.answer(so_far("changes"), WorkSoFar, repositories.changes)
            await bus.answer(so_far("export"), Export, repositories.export)
            await Courier(bus).serve()
        try:
            async with asyncio.TaskGroup() as group:
                for kind, (handler, slots) in handlers.items():
                    if at_home or kind in subjects.NODE_KINDS:
                        group.create_task(Worker(bus, kind, handler, slots=slots).run())
                group.create_task(hourly(tidy))
                group.create_task(recorder.run())
                if at_home and isinstance(runtime, OpenClawRuntime):
                    from clawline_agent_runner.manager.serving import serve_manager

                    listener = listen(settings.manager_port, "CLAWLINE_MANAGER_PORT")
                    group.create_task(serve_manager(settings, bus, runtime, listener))
                ready()
        finally:
            recorder.close()
            await runtime.close()
