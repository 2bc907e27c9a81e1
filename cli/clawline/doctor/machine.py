"""Checks of the programs, the sandbox, the services, the ports and the disk."""

import asyncio
import contextlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import nats.errors

from clawline.children import nats_program
from clawline.doctor.findings import DoubtError, Findings, fault
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from clawline_shared.errors import ClawlineError
from clawline_shared.exclusive import listen
from clawline_shared.settings import Settings, variable_name
from clawline_shared.text import one_line
from clawline_test_runner.sandbox import REPO_INSIDE, Command, Mount
from clawline_test_runner.service import sandbox_for


async def check_machine(settings: Settings, findings: Findings) -> bool:
    """Tells whether Clawline is running."""
    await findings.check("settings", _settings_file(settings))
    await findings.check("git", _at_least("git", (2, 30)))
    if not (settings.is_worker_node or settings.runtime_volume):
        await findings.check("nats-server", _nats_server())
    if not settings.runtime_volume:  # In Compose, only the test-runner can reach the engine.
        await findings.check("sandbox", _sandbox(settings))
    await findings.check("disk", _disk(settings))
    if settings.is_worker_node:
        return await findings.check("home node", _joined(settings))
    await findings.check("services", _services(settings))
    running = findings.made[-1].result != "warn"
    if running:
        await findings.check("dead letters", _dead_letters(settings))
    else:
        await findings.check("ports", _ports(settings))
    return running


async def _settings_file(settings: Settings) -> str:
    return "from the environment" if settings.runtime_volume else str(settings.home / ".env")


async def version_of(program: str, cure: str) -> tuple[int, ...]:
    if not (path := shutil.which(program)):
        raise fault(f"`{program}` is not on PATH. {cure}")
    done = await asyncio.to_thread(
        subprocess.run, [path, "--version"], capture_output=True, text=True, errors="replace"
    )
    if done.returncode or not (found := re.search(r"\d+(\.\d+)+", done.stdout)):
        raise fault(f"`{program} --version` failed: {one_line(done.stderr)} {cure}")
    return tuple(map(int, found[0].split(".")))


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


async def _at_least(program: str, least: tuple[int, ...]) -> str:
    cure = f"Install {dotted(least)} or later."
    if (version := await version_of(program, cure)) < least:
        raise fault(f"{dotted(version)} is too old. {cure}")
    return dotted(version)


async def _nats_server() -> str:
    return await _at_least(nats_program(), (2, 9))


async def _sandbox(settings: Settings) -> str:
    with (
        contextlib.closing(sandbox_for(settings)) as sandbox,
        tempfile.TemporaryDirectory(dir=settings.layout.root, prefix="trial-") as folder,
    ):
        await sandbox.identity(settings.sandbox_image)
        mounts = [Mount(Path(folder), REPO_INSIDE, writable=True)]
        done = await sandbox.run(Command("touch trial", settings.sandbox_image, 60, mounts))
        if not Path(folder, "trial").exists():
            raise fault(
                f"It cannot write to a run's folder: {one_line(done.text)} "
                "Put OPENCLAW_RUNTIME_ROOT where the engine can mount it."
            )
    return " ".join(filter(None, [done.facts.kind, done.facts.image]))


async def _disk(settings: Settings) -> str:
    free = settings.layout.free_mb()
    said = f"{free / 1000:,.1f} GB free in {settings.layout.root}"
    if free < 2 * settings.least_free_mb:
        raise fault(f"Only {said}. Make room, or move OPENCLAW_RUNTIME_ROOT.")
    return said


async def _services(settings: Settings) -> str:
    silent = []
    try:
        async with connect(settings, subjects.User.CLI) as bus:
            for service in (*subjects.WATCHED, subjects.User.MONITOR):
                try:
                    await bus.client.request(subjects.ping(service), timeout=3)
                except nats.errors.Error:
                    silent.append(service)
    except ClawlineError as error:
        raise DoubtError(error.message) from None
    if silent:
        raise fault(f"No answer from {', '.join(silent)}. Start each with `clawline serve NAME`.")
    return f"all answer at {settings.bus_url}"


async def _joined(settings: Settings) -> str:
    async with connect(settings, subjects.User.INGEST):
        return f"{settings.bus_url} admits {settings.node}"


async def _dead_letters(settings: Settings) -> str:
    async with connect(settings, subjects.User.CLI) as bus:
        try:
            count = (await bus.streams.stream_info(subjects.DEAD_STREAM)).state.messages
        except nats.errors.Error:
            raise DoubtError("They cannot be counted before the orchestrator has run.") from None
    if count:
        raise DoubtError(
            f"{count} message(s) could not be handled. Search the log for job.dead_letter."
        )
    return "none"


async def _ports(settings: Settings) -> str:
    by_openclaw = settings.agent_runtime == "openclaw"
    wanted = {
        "nats_port": not settings.nats_url,
        "shell_port": by_openclaw,
        "manager_port": by_openclaw,
        "gateway_port": by_openclaw and not settings.gateway_url,
        "monitor_port": True,
    }
    ports = {name: getattr(settings, name) for name, used in wanted.items() if used}
    with contextlib.ExitStack() as held:
        for name, port in ports.items():
            held.enter_context(listen(port, variable_name(name)))
    return f"{', '.join(map(str, ports.values()))} are free"
