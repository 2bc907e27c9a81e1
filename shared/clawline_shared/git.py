"""Running git."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from clawline_shared.errors import ClawlineError
from clawline_shared.text import one_line

NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# These hold wherever git runs, the user's repository included.
_SAFE = [f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=0"]
# Left to itself, git refreshes an index, and downloads what a partial clone lacks.
_READ_ONLY = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}


class GitError(ClawlineError):
    """Git exited with an error."""


async def git(
    *arguments: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] = {},
    stdin: bytes | None = None,
) -> bytes:
    """Run git with the user's own config, but none of their hooks or `GIT_*` variables."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in NO_CONFIG
    }
    try:
        process = await asyncio.create_subprocess_exec(
            "git",
            *(word for setting in _SAFE for word in ("-c", setting)),
            *arguments,
            cwd=cwd,
            env={**inherited, **_READ_ONLY, **env},
            stdin=asyncio.subprocess.DEVNULL if stdin is None else asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except FileNotFoundError as error:
        raise ClawlineError("NOT_FOUND", f"{error.filename} was not found.") from None
    try:
        output, errors = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
    if process.returncode:
        raise GitError("GIT_FAILED", f"git: {one_line(decode(errors), 500)}")
    return output


def decode(output: bytes) -> str:
    return output.decode(errors="replace").removesuffix("\n")


def nul_separated(output: bytes) -> list[str]:
    """The fields that `-z` gives. A path in them leads back to its very bytes."""
    return os.fsdecode(output).split("\0")[:-1]
