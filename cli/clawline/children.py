"""The programs that run beside the services: nats-server and the dedicated Gateway."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from clawline_shared.bus.server import write_server_config
from clawline_shared.errors import ClawlineError
from clawline_shared.exclusive import listen, only_one
from clawline_shared.logs import log
from clawline_shared.settings import Settings, reached_at
from clawline_shared.text import one_line

_STOP_SECONDS = 10
# By default Go lets its heap grow to twice what is in use. This saves 20 MB or more.
_GO_SETTINGS = {"GOGC": "40"}


def nats_program() -> str:
    # Debian puts it in /usr/sbin, which only root has on PATH.
    program = shutil.which("nats-server", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if not program:
        raise ClawlineError(
            "NO_NATS_SERVER",
            "nats-server is not installed. Run `sudo apt-get install nats-server`, "
            "or put it on PATH.",
        )
    return program


async def serve_nats(settings: Settings, ready: Callable[[], None]) -> None:
    program = nats_program()
    listen(settings.nats_port, "CLAWLINE_NATS_PORT").close()
    command = [program, "--config", str(write_server_config(settings))]
    host = reached_at(settings.nats_host)
    log_file = settings.layout.logs / "nats.log"
    with only_one(settings.layout.nats / "serve.lock", "NATS server"):
        await _keep_running(command, _GO_SETTINGS, (host, settings.nats_port), log_file, ready)


async def serve_gateway(settings: Settings, ready: Callable[[], None]) -> None:
    from clawline_agent_runner.installer.installation import Installation
    from clawline_agent_runner.openclaw.config import dedicated_gateway_problem, environment

    if problem := dedicated_gateway_problem(settings):
        log().warning("gateway.not_started", cause=problem)
        ready()
        await asyncio.Event().wait()
    listen(settings.gateway_port, "CLAWLINE_GATEWAY_PORT").close()
    await asyncio.to_thread(lambda: Installation(settings).install().apply())
    command, log_file = ["openclaw", "gateway", "run"], settings.layout.logs / "gateway.log"
    address = "127.0.0.1", settings.gateway_port
    await _keep_running(command, environment(settings), address, log_file, ready)


async def _keep_running(
    command: list[str],
    env: dict[str, str],
    address: tuple[str, int],
    log_file: Path,
    ready: Callable[[], None],
) -> NoReturn:
    """Start it again whenever it dies. One that dies before it listens is not worth a retry."""
    name = Path(command[0]).name
    if setpriv := shutil.which("setpriv"):
        # So that it does not hold its port after this process is killed.
        command = [setpriv, "--pdeathsig", "TERM", *command]
    log_file.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with log_file.open("ab") as output:
            # In a session of its own, Ctrl-C leaves it up until the services have stopped.
            process = await asyncio.create_subprocess_exec(
                *command,
                env=env,
                cwd=log_file.parent,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while not await _listening(*address):
                if process.returncode is not None:
                    last = one_line(log_file.read_bytes()[-300:].decode(errors="replace"), 300)
                    raise ClawlineError("CHILD_FAILED", f"{name} failed: {last} See {log_file}.")
                await asyncio.sleep(0.02)
            ready()
            log().warning("child.exited", program=name, code=await process.wait())
        finally:
            await _stop(process)
        await asyncio.sleep(0.5)


async def _listening(host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(host, port)
    except OSError:
        return False
    writer.close()
    return True


async def _stop(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                await process.wait()
        except TimeoutError:
            process.kill()
            await process.wait()
