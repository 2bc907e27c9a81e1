"""What `repo check` says: the settings in force, where each came from, and the verdict."""

import json
from pathlib import Path

from clawline.checking import Checked
from clawline.terminal import show, show_rows
from clawline_orchestrator import gates
from clawline_shared.blobs import Blobs
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Pinned
from clawline_shared.settings import Settings
from clawline_shared.text import last_lines, listed
from clawline_test_runner.toolchains import image_of


def problem(checked: Checked) -> str | None:
    """None if a workflow would get past intake with no question."""
    if checked.run:
        return gates.baseline_doubt(checked.run)
    return checked.failure.message if checked.failure else None


def show_check(checked: Checked, settings: Settings, file: Path | None) -> None:
    blobs, run = Blobs(settings.layout.blobs), checked.run
    if checked.pinned:
        show(f"Checked at {checked.pinned.commit[:12]}")
        show_rows(_settings(checked.pinned, settings))
    if run:
        show_rows(_results(run, blobs))
    if found := problem(checked):
        show(f"\nA workflow would {'ask you first' if run else 'hold'}. {found}")
        if run and run.exit_code:
            show(last_lines(blobs.read(run.log).decode(errors="replace"), 25))
    else:
        show("\nReady for `clawline run`.")
    place = file or "the file that `clawline repo add` makes"
    show(f"To change a setting, edit {place}, or commit a clawline.toml.")


def _settings(pinned: Pinned, settings: Settings) -> dict[str, object]:
    project, limits = pinned.project, pinned.project.limits
    image = image_of(project, settings) if settings.sandbox == "docker" else None
    values = {
        "directory": project.directory,
        "image": image,
        "setup": project.setup or "none",
        "test": project.test,
        "junit": project.junit,
        **project.checks,
        "variables": ", ".join(project.variables),
        "setup_variables": ", ".join(project.setup_variables),
        "services": ", ".join(f"{name} ({each.image})" for name, each in project.services.items()),
    }
    by_setting = "sandbox_image" in settings.model_fields_set and image == settings.sandbox_image
    origins = ({"image": "CLAWLINE_SANDBOX_IMAGE"} if by_setting else {}) | pinned.origins
    lines = [
        f"{key} = {value}  [{origins.get(key, 'recognised')}]".replace("\n", "\n    ")
        for key, value in values.items()
        if value
    ]
    enforced = f", memory_gb = {limits.memory_gb:g}, cpus = {limits.cpus:g}, pids = {limits.pids}"
    return {
        "Layout": project.toolchain or "none recognised",
        "Settings": "\n".join(lines),
        "Limits": f"test_seconds = {project.test_seconds or settings.test_seconds:g}"
        + enforced * bool(image),
        "Commits": f"by {pinned.author.name} <{pinned.author.email}>",
        "Missing": pinned.absent_submodules
        and f"the submodules {listed(pinned.absent_submodules)}. "
        "Run `git submodule update --init --recursive`.",
    }


def _results(run: TestEvidence, blobs: Blobs) -> dict[str, object]:
    cases = json.loads(blobs.read(run.results.cases)) if run.results else {}
    empty = run.ran_nothing and not cases
    return {
        "Tests": "none yet; a change must add one"
        if empty
        else f"{gates.describe_tests(run)} ({run.seconds:g} s, in {run.sandbox.kind})",
        "Failing": listed([name for name, status in cases.items() if status == "failed"]),
        "Log": blobs.path(run.log),
    }
