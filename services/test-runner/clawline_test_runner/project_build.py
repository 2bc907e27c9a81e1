"""Runs inside the sandbox, on the project's own Python, and imports nothing of Clawline's.

The cache holds dependencies only. So the project is linked into it and never copied, and what its
build leaves in the tree (a version file, a compiled extension) is built again from each commit.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path
from typing import Any

_DEFAULT = {
    "requires": ["setuptools", "wheel"],
    "build-backend": "setuptools.build_meta:__legacy__",
}
_CALL_BACKEND = """
import json, pathlib, pkgutil, sys
name, hook, folder = sys.argv[1:]
call = getattr(pkgutil.resolve_name(name), hook, list)
answer = call(folder) if hook == "build_editable" else call()
pathlib.Path(folder, "answer").write_text(json.dumps(answer))
"""


def link() -> None:
    for project in _projects(editable=False):
        _pip("--no-deps", "-e", project)


def equip() -> None:
    """Fetch the tools of each build while there is network."""
    for number, project in enumerate(_projects(editable=True)):
        tools = _tools(number)
        tools.mkdir(parents=True)
        if requires := _build_system(project)["requires"]:
            _pip("--target", tools, *requires)
        if more := _call(project, tools, "get_requires_for_build_editable"):
            _pip("--target", tools, *more)


def build() -> None:
    for number, project in enumerate(_projects(editable=True)):
        _call(project, _tools(number), "build_editable")


def _projects(*, editable: bool) -> list[Path]:
    """The installed distributions that came from this repository."""
    found = set()
    for each in importlib.metadata.distributions():
        origin = json.loads(each.read_text("direct_url.json") or "{}")
        path = Path(urllib.parse.unquote(urllib.parse.urlsplit(origin.get("url", "")).path))
        ours = "dir_info" in origin and Path.cwd() in (path, *path.parents)
        if ours and bool(origin["dir_info"].get("editable")) == editable:
            found.add(path)
    return sorted(found)


def _tools(number: int) -> Path:
    return Path(os.environ["CLAWLINE_DEPS"], "build-tools", str(number))


def _pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *arguments], check=True)


def _build_system(project: Path) -> dict[str, Any]:
    toml = importlib.import_module("tomllib" if sys.version_info[1] > 10 else "pip._vendor.tomli")
    file = project / "pyproject.toml"
    table = toml.loads(file.read_text("utf-8-sig")) if file.exists() else {}
    return {**_DEFAULT, **table.get("build-system", {})}


def _call(project: Path, tools: Path, hook: str) -> Any:
    """Call a hook of PEP 660 with only the build's own tools to import, as pip does."""
    system = _build_system(project)
    imports = [*(project / each for each in system.get("backend-path", [])), tools]
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, imports)),
        "PATH": f"{tools}/bin{os.pathsep}{os.environ['PATH']}",
    }
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "call_backend.py")).write_text(_CALL_BACKEND)
        done = subprocess.run(
            [sys.executable, "-S", script, system["build-backend"], hook, folder],
            cwd=project,
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if done.returncode:
            sys.exit(f"{done.stdout.decode(errors='replace')}\nThe project's build failed.")
        return json.loads(Path(folder, "answer").read_text())


if __name__ == "__main__":
    {"link": link, "equip": equip, "build": build}[sys.argv[1]]()
