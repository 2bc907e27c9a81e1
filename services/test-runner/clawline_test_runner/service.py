"""Binds the test-runner's subjects to its handlers."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from clawline_shared.bus.worker import Worker
from clawline_shared.contracts.jobs import AgentCommand, ShellClose, ShellGrant
from clawline_shared.exclusive import listen, only_one
from clawline_shared.settings import Settings
from clawline_test_runner.evidence import Tester
from clawline_test_runner.sandbox import Sandbox
from clawline_test_runner.shell import DESCRIPTION, Shell
from clawline_test_runner.workbench import Workbench


def sandbox_for(settings: Settings) -> Sandbox:
    if settings.sandbox == "bwrap":
        from clawline_test_runner.bwrap_sandbox import BwrapSandbox

        return BwrapSandbox([settings.resolve(folder) for folder in settings.sandbox_tools])
    from clawline_test_runner.docker_sandbox import DockerSandbox

    owner = f"{settings.node} {settings.layout.root}"
    return DockerSandbox(hashlib.sha256(owner.encode()).hexdigest()[:16])


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    with contextlib.ExitStack() as held:
        held.enter_context(only_one(settings.layout.sandbox / "test-runner.lock", "test-runner"))
        workbench = Workbench(
            settings, held.enter_context(contextlib.closing(sandbox_for(settings)))
        )
        await workbench.sweep()
        shell, tester = Shell(settings, workbench), Tester(settings, workbench)
        listener = None
        if settings.agent_runtime == "openclaw":
            listener = held.enter_context(listen(settings.shell_port, "CLAWLINE_SHELL_PORT"))
        async with (
            connect(settings, subjects.User.TEST_RUNNER) as bus,
            asyncio.TaskGroup() as group,
        ):
            await bus.answer(subjects.shell(bus.node, "open"), ShellGrant, shell.open)
            await bus.answer(subjects.shell(bus.node, "close"), ShellClose, shell.close)
            await bus.answer(subjects.shell(bus.node, "agent"), AgentCommand, shell.run_agent)
            if listener:
                from clawline_shared.mcp_http import serve_tools

                group.create_task(serve_tools("sandbox", {shell.run: DESCRIPTION}, listener))
            group.create_task(Worker(bus, "test", tester.test, slots=settings.test_slots).run())
            ready()
