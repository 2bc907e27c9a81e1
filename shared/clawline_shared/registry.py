"""The repositories that the user has registered: one file each, in `repos/` of the home."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings

_NAME = re.compile(r"\w[\w.-]{0,63}")


def registered(settings: Settings) -> dict[str, Path]:
    """Each repository's path, by its name in lower case."""
    return {name: settings.resolve(_read(file)["path"]) for name, file in _files(settings).items()}


def register(settings: Settings, path: Path, name: str | None = None) -> Path:
    """Give the repository's file, which is left as it is if it exists."""
    known = registered(settings)
    if own := next((each for each, where in known.items() if where == path), None):
        return _files(settings)[own]
    name = (name or re.sub(r"[^\w.-]+", "-", path.name).strip(".-")[:64]).lower()
    if not _NAME.fullmatch(name):
        raise ClawlineError("BAD_INPUT", "Give a --name of up to 64 letters, digits and hyphens.")
    if name in known:
        raise ClawlineError("NAME_TAKEN", f"{name} is {known[name]}. Give another --name.")
    file = settings.home / "repos" / f"{name}.toml"
    write_atomically(file, f"path = {json.dumps(str(path), ensure_ascii=False)}\n".encode())
    return file


def _files(settings: Settings) -> dict[str, Path]:
    found = sorted(settings.home.glob("repos/[!.]*.[tT][oO][mM][lL]"))
    return {file.stem.lower(): file for file in found}


def _read(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise ClawlineError("BAD_SETTING", f"{file} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ClawlineError("BAD_SETTING", f"{file}: {error}. Correct it.") from None
    table = {key.lower(): value for key, value in table.items()}
    if not isinstance(table.get("path"), str):
        raise ClawlineError("BAD_SETTING", f'{file} needs the line path = "the repository".')
    return table
