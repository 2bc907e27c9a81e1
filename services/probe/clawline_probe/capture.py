"""Turning exact capture on and off: the one thing that the probe changes in an install.

OpenClaw's own command edits the config, since it knows `$include`, validates, and keeps a backup.
"""

import json
import os
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from clawline_probe.disk import Disk
from clawline_probe.install import Install, Target
from clawline_probe.loose import at, words_at
from clawline_probe.masking import Masker
from clawline_probe.recordings import CAPTURE_FOLDER
from clawline_shared.errors import ClawlineError
from clawline_shared.openclaw_program import run_openclaw
from clawline_shared.text import one_line

PLUGIN = "clawline-capture"

_ENTRY = f"plugins.entries.{PLUGIN}"


@dataclass(frozen=True)
class CapturePlan:
    """What would be done, so that it can be shown before it is."""

    on: bool
    target: Target
    openclaw: str
    # Arguments of `openclaw config`.
    edits: list[list[str]]
    mask: Masker

    @property
    def plugin_folder(self) -> Path:
        return self.target.state / "extensions" / PLUGIN

    @property
    def captures(self) -> Path:
        return self.target.state / CAPTURE_FOLDER

    def steps(self) -> list[str]:
        edits = [f"run: openclaw config {' '.join(edit)}" for edit in self.edits]
        if not self.on:
            folders = (self.plugin_folder, self.captures)
            return [*edits, *(f"delete {folder}" for folder in folders if folder.exists())]
        return [
            f"write a small plugin to {self.plugin_folder}",
            *edits,
            f"have the last 200 runs' prompts and tool schemas saved, unmasked, in {self.captures}",
        ]

    def apply(self) -> None:
        was_there = self.plugin_folder.exists()
        if self.on:
            self.plugin_folder.mkdir(mode=0o755, parents=True, exist_ok=True)
            for source in files(__package__).joinpath("capture_plugin").iterdir():
                (self.plugin_folder / source.name).write_bytes(source.read_bytes())
        for done, edit in enumerate(self.edits):
            try:
                self._edit_config(edit)
            except ClawlineError:
                if self.on and not done and not was_there:
                    shutil.rmtree(self.plugin_folder)
                raise
        if not self.on:
            for folder in filter(Path.exists, (self.plugin_folder, self.captures)):
                shutil.rmtree(folder)

    def _edit_config(self, edit: list[str]) -> None:
        # Never Clawline's own `.env`: OpenClaw gets the caller's environment, as in a shell.
        environment = os.environ | {
            "OPENCLAW_STATE_DIR": str(self.target.state),
            "OPENCLAW_CONFIG_PATH": str(self.target.config_path),
        }
        done = run_openclaw(self.openclaw, ["config", *edit], environment)
        if done.returncode:
            said = one_line(self.mask(done.stderr or done.stdout), 600)
            raise ClawlineError("CAPTURE_FAILED", f"`openclaw config {edit[0]}` failed: {said}")


def plan_capture(target: Target, *, on: bool) -> CapturePlan:
    with ExitStack() as cleanup:
        install = Install(target, Disk(), cleanup)
    for finding in install.findings:
        if finding.code in ("STATE_MISSING", "CONFIG_BROKEN"):
            raise ClawlineError(finding.code, finding.advice)
    openclaw = shutil.which("openclaw", path=target.environment.get("PATH"))
    if not openclaw:
        raise ClawlineError("NO_OPENCLAW", "Capture needs the `openclaw` command on PATH.")
    plugins = at(install.config.values, "plugins")
    if on and (at(plugins, "enabled") is False or PLUGIN in words_at(plugins, "deny")):
        raise ClawlineError(
            "PLUGINS_OFF",
            "Capture is a plugin, and plugins.enabled or plugins.deny bars it in this install. "
            "Change that first, or set diagnostics.cacheTrace.enabled to record the prompt alone.",
        )
    allowed = words_at(plugins, "allow")
    edits = []
    if on:
        edits.append(["set", _ENTRY, json.dumps(install.generation.capture_entry)])
        if allowed and PLUGIN not in allowed:
            edits.append(["set", "plugins.allow", json.dumps([*allowed, PLUGIN])])
    else:
        if at(plugins, "entries", PLUGIN) is not None:
            edits.append(["unset", _ENTRY])
        # An empty list would allow every plugin, so a list of this one alone is left as it is.
        if PLUGIN in allowed and (others := [name for name in allowed if name != PLUGIN]):
            edits.append(["set", "plugins.allow", json.dumps(others)])
    return CapturePlan(on, target, openclaw, edits, Masker(install.config.secrets))
