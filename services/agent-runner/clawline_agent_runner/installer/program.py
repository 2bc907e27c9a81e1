"""Asking the `openclaw` program about a config."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from clawline_agent_runner.openclaw.config import NOT_INSTALLED, environment
from clawline_shared.errors import ClawlineError
from clawline_shared.openclaw_program import run_openclaw
from clawline_shared.public_text import Masker
from clawline_shared.settings import Settings
from clawline_shared.text import one_line


def validate(settings: Settings) -> None:
    done = _run(settings, "config", "validate", "--json")
    if done.returncode:
        try:
            issues = json.loads(done.stdout)["issues"]
            cause = "; ".join(f"{issue['path']}: {issue['message']}" for issue in issues)
        except (ValueError, KeyError):
            cause = done.stderr
        raise _refused(settings, cause)


def observe(settings: Settings) -> None:
    """Have OpenClaw take note of the config as it is now, which `validate` does not."""
    _run(settings, "agents", "list", "--json")


def rehearse(settings: Settings, config: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """What OpenClaw itself would write, tried on a copy: on the real file it would drop comments.

    It refuses a model that it does not know, and gives a sole agent the keys that keep its duties.
    """
    with tempfile.TemporaryDirectory(dir=settings.layout.control) as folder:
        copy, patch_file = Path(folder, "openclaw.json"), Path(folder, "patch.json")
        copy.write_text(json.dumps(config))
        patch_file.write_text(json.dumps(patch))
        done = _run(
            settings, "config", "patch", "--file", str(patch_file), OPENCLAW_CONFIG_PATH=str(copy)
        )
        if done.returncode:
            said = [line for line in done.stderr.splitlines() if "missing env var" not in line]
            raise _refused(settings, "\n".join(said) or done.stdout)
        return dict(json.loads(copy.read_bytes()))


def _run(settings: Settings, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    if not (program := shutil.which("openclaw")):
        raise ClawlineError("NO_OPENCLAW", f"{NOT_INSTALLED}.")
    return run_openclaw(program, arguments, environment(settings) | variables)


def _refused(settings: Settings, cause: str) -> ClawlineError:
    cause = one_line(Masker(settings)(cause), 700)
    return ClawlineError("CONFIG_REFUSED", f"OpenClaw refuses it, so nothing is changed: {cause}")
