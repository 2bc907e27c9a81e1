"""An OpenClaw config and the files that it includes, edited in memory."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import pyjson5

from clawline_agent_runner.installer import json5_text
from clawline_agent_runner.installer.json5_text import Key
from clawline_shared.errors import ClawlineError
from clawline_shared.openclaw_config import INCLUDE, ConfigReader, included_by

KeyPath = Sequence[str]


def value_at(value: Any, path: Sequence[Key]) -> Any:
    """None where there is none."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


class ConfigFiles:
    def __init__(self, root: Path) -> None:
        self.root = root
        # As they are on disk. A config that does not exist yet has no bytes.
        self.saved: dict[Path, bytes] = {} if root.exists() else {root: b""}
        self.texts: dict[Path, str] = {}
        self.values = self._load(root)

    @property
    def changed(self) -> dict[Path, bytes]:
        edited = {path: text.encode() for path, text in self.texts.items()}
        return {path: data for path, data in edited.items() if data != self.saved[path]}

    def diff(self) -> str:
        """With no context, since the lines around a change may hold the user's keys."""
        lines: list[str] = []
        for path, data in self.changed.items():
            old, new = self.saved[path].decode().splitlines(), data.decode().splitlines()
            lines += difflib.unified_diff(old, new, str(path), str(path), n=0, lineterm="")
        return "\n".join(lines)

    def set(self, path: KeyPath, value: Any) -> None:
        file, found, rest = self._locate(self.root, path)
        for key in reversed(rest[1:]):
            value = {key: value}
        text = self._text(file)
        if rest:
            self._edit(file, json5_text.add(text, found, rest[0], value))
        else:
            self._edit(file, json5_text.replace(text, found, value))

    def append(self, path: KeyPath, item: Any) -> None:
        file, found, _ = self._locate(self.root, path)
        self._edit(file, json5_text.add(self._text(file), found, None, item))

    def remove(self, path: KeyPath, item: Any = None) -> None:
        """Remove a key or, given an item, that item of the key's array."""
        file, found, _ = self._locate(self.root, path)
        if item is not None:
            found.append(value_at(self._written(file), found).index(item))
        if found:
            self._edit(file, json5_text.remove(self._text(file), found))

    def _locate(self, file: Path, path: KeyPath) -> tuple[Path, list[Key], KeyPath]:
        """The file that owns the path, the keys that it has there, and those that it lacks."""
        table, found = self._written(file), list[Key]()
        while isinstance(table, dict):
            rest = path[len(found) :]
            if rest and rest[0] in table:
                table = table[rest[0]]
                found.append(rest[0])
                continue
            included = [(file.parent / name).resolve() for name in included_by(table)]
            owners = [each for each in included if value_at(self._load(each), rest[:1]) is not None]
            # A key beside `$include` would stop OpenClaw's own commands from writing that part.
            if owners or list(table) == [INCLUDE]:
                return self._locate((owners or included)[-1], rest)
            break
        if path[len(found) :] and not isinstance(table, dict):
            self._refuse(file, f"{'.'.join(map(str, found))} must be an object", None)
        return file, found, path[len(found) :]

    def _edit(self, file: Path, text: str) -> None:
        self.texts[file] = text
        self.values = self._load(self.root)

    def _load(self, file: Path) -> Any:
        return ConfigReader(self.root, lambda each: self._text(each).encode(), self._refuse).load(
            file
        )

    def _written(self, file: Path) -> Any:
        return pyjson5.decode(self._text(file).removeprefix("\ufeff"))

    def _text(self, file: Path) -> str:
        if file not in self.saved:
            self.saved[file] = file.read_bytes()
        return self.texts.get(file) or self.saved[file].decode() or "{}\n"

    def _refuse(self, file: Path, cause: str, line: int | None) -> NoReturn:
        raise ClawlineError("BAD_OPENCLAW_CONFIG", f"{file}: {cause}. Correct it first.")
