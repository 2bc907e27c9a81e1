"""The wiring: starts services in order in this process, and stops them in reverse."""

import asyncio
import contextlib
import gc
import os
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from pkgutil import resolve_name
from typing import Any, TypeVar

from clawline_shared.settings import Settings

Value = TypeVar("Value")

# In starting order. Each is imported only by a process that runs it.
SERVICES = {
    "nats": "clawline.children:serve_nats",
    "orchestrator": "clawline_orchestrator.service:serve",
    "ingest": "clawline_ingest.service:serve",
    "test-runner": "clawline_test_runner.service:serve",
    "probe": "clawline_probe.service:serve",
    "monitor-api": "clawline_monitor.service:serve",
    "gateway": "clawline.children:serve_gateway",
    "agent-runner": "clawline_agent_runner.service:serve",
}
ON_WORKER_NODE = ["ingest", "test-runner", "gateway", "agent-runner"]
WITHOUT_GATEWAY = [name for name in SERVICES if name != "gateway"]


def let_sandboxes_read() -> None:
    """The sandbox's user must be able to read what is mounted for it."""
    os.umask(0o022)


@contextlib.asynccontextmanager
async def running(
    settings: Settings, names: list[str], on_start: Callable[[str], None] = lambda name: None
) -> AsyncIterator[None]:
    """Run the services for as long as the block lasts. If one fails, the block is ended."""
    let_sandboxes_read()
    # At its default of 700 objects, the collector takes a tenth of a busy service's time.
    gc.set_threshold(20_000)
    services: list[asyncio.Task[None]] = []
    try:
        async with asyncio.TaskGroup() as group:
            try:
                for name in names:
                    on_start(name)
                    ready = asyncio.Event()
                    serve = resolve_name(SERVICES[name])
                    services.append(group.create_task(serve(settings, ready.set)))
                    await ready.wait()
                yield
            finally:
                for service in reversed(services):
                    if not service.cancelling():
                        service.cancel()
                    await asyncio.wait([service])
    except ExceptionGroup as errors:
        cause: BaseException = errors
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        raise cause from None


def run_until_signalled(main: Coroutine[Any, Any, Value]) -> Value | None:
    """Run a coroutine. SIGTERM or Ctrl-C cancels it, lets it clean up, and gives None."""

    async def guarded() -> Value | None:
        task = asyncio.create_task(main)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: task.cancelling() or task.cancel()
            )
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()

    return asyncio.run(guarded())
