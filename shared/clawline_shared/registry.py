"""The repositories that the user has registered: one file each, in `repos/` of the home."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.project_file import OutsideFile, inside, read_table, refusal, validate
from clawline_shared.settings import Settings

_NAME = re.compile(r"\w[\w.-]{0,63}")
_TEMPLATE = """
# These win over the repository's clawline.toml. `clawline repo check` tries them.
# image = "python:3.12-bookworm"
# setup = "pip install -r requirements.txt"
# test = "python -m pytest"
# lint = "ruff check"
# build = "python -m compileall -q src"
# test_seconds = 900
# memory_gb = 2
# variables = { DATABASE_URL = "postgresql://postgres:test@db/postgres" }
# services.db = { image = "postgres:17", variables = { POSTGRES_PASSWORD = "test" } }
# setup_variables = ["PIP_EXTRA_INDEX_URL"]  # Credentials by name; their values go in .env.
"""


@dataclass(frozen=True)
class Registration:
    file: Path
    root: Path
    directory: str
    table: dict[str, Any]

    @property
    def settings(self) -> OutsideFile:
        """Checked on use, so that one repository's wrong key stops no other."""
        return validate(OutsideFile, self.table, self.file)


def registered(settings: Settings) -> dict[str, Path]:
    """Each project's folder, by its name in lower case."""
    return {name: each.root / each.directory for name, each in _all(settings).items()}


def registration_of(settings: Settings, root: Path, folder: str) -> Registration | None:
    """A monorepo may have one for each project. The innermost that holds `folder` applies."""
    own = [each for each in _all(settings).values() if each.root == root]
    holding = [each for each in own if Path(folder).is_relative_to(each.directory)]
    if holding:
        return max(holding, key=lambda each: len(each.directory))
    below = [each for each in own if Path(each.directory).is_relative_to(folder)]
    if len(below) > 1:
        folders = ", ".join(str(root / each.directory) for each in below)
        raise ClawlineError("WHICH_PROJECT", f"{root} holds several projects. Name one: {folders}.")
    return below[0] if below else None


def register(settings: Settings, root: Path, directory: str = "", name: str | None = None) -> Path:
    """Give the project's file, which is left as it is if it exists."""
    known = _all(settings)
    for each in known.values():
        if (each.root, each.directory) == (root, directory):
            return each.file
    name = (name or re.sub(r"[^\w.-]+", "-", (root / directory).name).strip(".-")[:64]).lower()
    if not _NAME.fullmatch(name):
        raise ClawlineError("BAD_INPUT", "Give a --name of up to 64 letters, digits and hyphens.")
    if name in known:
        raise ClawlineError("NAME_TAKEN", f"{name} is {known[name].root}. Give another --name.")
    file = settings.home / "repos" / f"{name}.toml"
    given = {"path": str(root), "directory": directory}
    lines = [f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in given.items() if v]
    write_atomically(file, "".join([*lines, _TEMPLATE]).encode())
    return file


def _all(settings: Settings) -> dict[str, Registration]:
    found = sorted(settings.home.glob("repos/[!.]*.[tT][oO][mM][lL]"))
    return {file.stem.lower(): _read(settings, file) for file in found}


def _read(settings: Settings, file: Path) -> Registration:
    table = read_table(file.read_bytes(), file)
    if not isinstance(table.get("path"), str):
        raise refusal(file, 'it needs the line path = "the repository".')
    try:
        directory = inside(str(table.get("directory", "")))
    except ValueError as error:
        raise refusal(file, f"directory: {error}.") from None
    return Registration(file, settings.resolve(table["path"]), directory, table)
