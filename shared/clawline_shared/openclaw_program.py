"""Running the `openclaw` program."""

import subprocess
from collections.abc import Mapping, Sequence

_SECONDS = 180


def run_openclaw(
    program: str, arguments: Sequence[str], environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """One that does not end in time counts as failed, and says so as its error output."""
    command = [program, *arguments]
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"it gave no answer in {_SECONDS} s")
