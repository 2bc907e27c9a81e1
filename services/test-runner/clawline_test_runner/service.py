"""Binds the test-runner's subjects to its handlers."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable

from clawline_shared.bus import subjects
from clawline_shared.bus.worker import Lease, Worker, worker_service
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import AgentCommand, Done, ShellClose, ShellGrant, Test
from clawline_shared.contracts.upkeep import Tidied
from clawline_shared.exclusive import listen
from clawline_shared.removal import removing
from clawline_shared.settings import Settings
from clawline_shared.upkeep import PAST_ANY_RUN_DAYS, hourly, older_than
from clawline_test_runner.evidence import Tester
from clawline_test_runner.sandbox import Sandbox, UnavailableError
from clawline_test_runner.shell import DESCRIPTION, Shell
from clawline_test_runner.workbench import Workbench


def sandbox_for(settings: Settings) -> Sandbox:
    if settings.sandbox == "bwrap":
        from clawline_test_runner.bwrap_sandbox import BwrapSandbox

        return BwrapSandbox([settings.resolve(folder) for folder in settings.sandbox_tools])
    from clawline_test_runner.docker_sandbox import DockerSandbox
    from clawline_test_runner.volume_sandbox import VolumeSandbox

    place = f"{settings.node} {settings.runtime_volume or settings.layout.root}"
    owner = hashlib.sha256(place.encode()).hexdigest()[:16]
    return VolumeSandbox(owner, settings) if settings.runtime_volume else DockerSandbox(owner)


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    async with contextlib.AsyncExitStack() as held:
        bus = await held.enter_async_context(worker_service(settings, subjects.User.TEST_RUNNER))
        sandbox = held.enter_context(contextlib.closing(sandbox_for(settings)))
        workbench = Workbench(settings, sandbox)
        await workbench.sweep()
        shell, tester = Shell(settings, workbench), Tester(settings, workbench)
        held.push_async_callback(shell.stop)

        async def test(lease: Lease, work: Test) -> TestEvidence:
            return await workbench.patiently(lambda: tester.test(lease, work))

        async def tidy(asked: Done) -> Tidied:
            return await _tidy(settings, sandbox)

        await bus.answer(subjects.shell(bus.node, "open"), ShellGrant, shell.open)
        await bus.answer(subjects.shell(bus.node, "close"), ShellClose, shell.close)
        await bus.answer(subjects.shell(bus.node, "agent"), AgentCommand, shell.run_agent)
        await bus.answer(subjects.tidy(bus.user, bus.node), Done, tidy)
        async with asyncio.TaskGroup() as group:
            if settings.agent_runtime == "openclaw":
                from clawline_shared.mcp_http import serve_tools

                listener = held.enter_context(listen(settings.shell_port, "CLAWLINE_SHELL_PORT"))
                group.create_task(serve_tools("sandbox", {shell.run: DESCRIPTION}, listener))
            group.create_task(Worker(bus, "test", test, slots=settings.test_slots).run())
            group.create_task(hourly(tidy))
            ready()


async def _tidy(settings: Settings, sandbox: Sandbox) -> Tidied:
    """A set-up that is needed again is run again. One that may be in use waits for a quiet hour."""
    folder = settings.layout.sandbox
    for path in older_than(PAST_ANY_RUN_DAYS, folder.glob("*tickets/*")):
        path.unlink()
    busy = any(folder.glob("tickets/*")) or any(settings.layout.held_jobs("test").glob("*"))
    old = [] if busy else older_than(settings.keep_days, folder.glob("dependencies/*"))
    (folder / "scratch").mkdir(parents=True, exist_ok=True)
    for cache in [cache.rename(folder / "scratch" / cache.name) for cache in old]:
        await removing(cache)
    containers = 0
    with contextlib.suppress(UnavailableError):
        containers = await sandbox.remove_stopped()
    return Tidied(removed={"set-ups": len(old), "containers": containers})
