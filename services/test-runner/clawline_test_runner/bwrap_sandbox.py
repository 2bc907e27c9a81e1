"""SANDBOXED_BWRAP: the host's programs, read-only, in namespaces of their own."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from clawline_shared.contracts.evidence import SandboxFacts
from clawline_shared.errors import ClawlineError
from clawline_shared.text import one_line
from clawline_test_runner.sandbox import (
    HOME_INSIDE,
    NOBODY,
    REPO_INSIDE,
    CappedOutput,
    Command,
    Finished,
    StoppedError,
    UnavailableError,
)

# Programs, and the few files of /etc that they need. None of it holds a secret.
_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/localtime
/etc/passwd /etc/group /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/ssl/certs
/etc/maven/m2.conf /etc/maven/logging"""
_ISOLATION = f"""--unshare-all --unshare-user --uid {NOBODY} --gid {NOBODY} --cap-drop ALL
--die-with-parent --new-session --hostname sandbox
--proc /proc --dev /dev --tmpfs /tmp --tmpfs {HOME_INSIDE}"""


class BwrapSandbox:
    def __init__(self, tools: Sequence[Path] = ()) -> None:
        # Clawline's own Python is offered too, as a machine may have no other.
        self._tools = [*tools, Path(sys.base_prefix)]
        self._works = False

    async def identity(self, image: str) -> str:
        if absent := [folder for folder in self._tools if not folder.is_dir()]:
            raise UnavailableError(f"CLAWLINE_SANDBOX_TOOLS: {absent[0]} is not a folder.")
        if not self._works:
            trial = await self._run(Command("true", image, seconds=30), "/")
            if trial.exit_code:
                raise UnavailableError(
                    f"bubblewrap cannot start ({one_line(trial.text)}). "
                    "Allow user namespaces, or set CLAWLINE_SANDBOX=docker."
                )
            self._works = True
        return f"bwrap {self._tools} {sys.version}"

    async def run(self, command: Command) -> Finished:
        if command.services:
            raise ClawlineError(
                "SERVICE_FAILED",
                "`services` are containers, which bubblewrap cannot start. "
                "Set CLAWLINE_SANDBOX=docker.",
            )
        return await self._run(command, REPO_INSIDE)

    async def sweep(self) -> None:
        """Nothing can be left: a sandbox dies with its parent."""

    async def comes_back(self) -> bool:
        return self._works

    async def remove_stopped(self) -> int:
        return 0

    def close(self) -> None:
        """It holds nothing open."""

    async def _run(self, command: Command, folder: str) -> Finished:
        if not (program := shutil.which("bwrap")):
            raise UnavailableError(
                "bubblewrap is not installed. Install it, or set CLAWLINE_SANDBOX=docker."
            )
        programs = [*(f"{folder}/bin" for folder in self._tools), "/usr/local/bin:/usr/bin:/bin"]
        arguments = _ISOLATION.split() + ["--share-net"] * command.network
        for path in map(str, [*_SYSTEM.split(), *Path("/etc").glob("java-*"), *self._tools]):
            arguments += ["--ro-bind-try", path, path]
        for mount in command.mounts:
            kind = "--bind" if mount.writable else "--ro-bind"
            arguments += [kind, str(mount.source), mount.target]
        process = await asyncio.create_subprocess_exec(
            program,
            *arguments,
            *("--remount-ro", "/", "--chdir", folder, "/bin/sh", "-c", command.script),
            env={**command.variables, "PATH": ":".join(programs)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        output = CappedOutput()

        async def drain() -> int:
            while process.stdout and (chunk := await process.stdout.read(1 << 16)):
                output.add(chunk)
            return await process.wait()

        draining = asyncio.create_task(drain())
        try:
            in_time, _ = await asyncio.wait([draining], timeout=command.seconds)
        finally:
            if not draining.done():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            exit_code = await draining
        # Bubblewrap gives 128 and more for a signal to the command, so this one was to itself.
        if in_time and exit_code < 0:
            raise StoppedError
        facts = SandboxFacts(
            kind="SANDBOXED_BWRAP",
            network="host" if command.network else "none",
            user=f"{NOBODY} (the host's {os.getuid()})",
            read_only_root=True,
            capabilities_dropped=True,
            no_new_privileges=True,
        )
        return Finished(exit_code, not in_time, output.value(), facts)
