"""SANDBOXED_BWRAP: the host's programs, read-only, in namespaces of their own."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

from clawline_shared.contracts.evidence import SandboxFacts
from clawline_shared.text import one_line
from clawline_test_runner.sandbox import (
    HOME_INSIDE,
    NOBODY,
    REPO_INSIDE,
    CappedOutput,
    Command,
    Finished,
    UnavailableError,
)

# Programs, and the few files of /etc that they need. None of it holds a secret.
_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/localtime
/etc/passwd /etc/group /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/ssl/certs"""
_ISOLATION = f"""--unshare-all --unshare-user --uid {NOBODY} --gid {NOBODY} --cap-drop ALL
--die-with-parent --new-session --hostname sandbox
--proc /proc --dev /dev --tmpfs /tmp --tmpfs {HOME_INSIDE}"""


class BwrapSandbox:
    def __init__(self) -> None:
        self._works = False

    async def identity(self, image: str) -> str:
        if not self._works:
            trial = await self._run(Command("true", image, seconds=30), "/")
            if trial.exit_code:
                raise UnavailableError(
                    f"bubblewrap cannot start ({one_line(trial.text)}). "
                    "Allow user namespaces, or set CLAWLINE_SANDBOX=docker."
                )
            self._works = True
        return f"bwrap {sys.base_prefix} {sys.version}"

    async def run(self, command: Command) -> Finished:
        return await self._run(command, REPO_INSIDE)

    async def sweep(self) -> None:
        """Nothing can be left: a sandbox dies with its parent."""

    def close(self) -> None:
        """It holds nothing open."""

    async def _run(self, command: Command, folder: str) -> Finished:
        if not (program := shutil.which("bwrap")):
            raise UnavailableError(
                "bubblewrap is not installed. Install it, or set CLAWLINE_SANDBOX=docker."
            )
        # Clawline's own Python is offered too, as a machine may have no other.
        python = Path(sys.base_prefix)
        arguments = _ISOLATION.split() + ["--share-net"] * command.network
        for path in [*_SYSTEM.split(), str(python)]:
            arguments += ["--ro-bind-try", path, path]
        for mount in command.mounts:
            kind = "--bind" if mount.writable else "--ro-bind"
            arguments += [kind, str(mount.source), mount.target]
        process = await asyncio.create_subprocess_exec(
            program,
            *arguments,
            *("--remount-ro", "/", "--chdir", folder, "/bin/sh", "-c", command.script),
            env={**command.variables, "PATH": f"{python}/bin:/usr/local/bin:/usr/bin:/bin"},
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
        facts = SandboxFacts(
            kind="SANDBOXED_BWRAP",
            network="host" if command.network else "none",
            user=f"{NOBODY} (the host's {os.getuid()})",
            read_only_root=True,
            capabilities_dropped=True,
            no_new_privileges=True,
        )
        return Finished(exit_code, not in_time, output.value(), facts)
