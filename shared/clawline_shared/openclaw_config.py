"""Reading `openclaw.json`: JSON5, with `$include`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import pyjson5

INCLUDE = "$include"
MAX_BYTES = 2 * 1024 * 1024
_MAX_DEPTH = 10
_MAX_FILES = 200


@dataclass
class ConfigReader:
    """`on_broken` gets a file, a cause and a line. If it returns, the file counts as empty."""

    root: Path
    read: Callable[[Path], bytes]
    on_broken: Callable[[Path, str, int | None], None]
    files: list[Path] = field(default_factory=list)

    def load(self, path: Path, chain: tuple[Path, ...] = ()) -> Any:
        self.files.append(path)
        try:
            source = self.read(path).decode("utf-8-sig")
            document = pyjson5.decode(source)
        except OSError as error:
            return self._broken(path, error.strerror or str(error))
        except UnicodeDecodeError:
            return self._broken(path, "It is not UTF-8")
        except pyjson5.Json5Exception as error:
            near = re.search(r"near (\d+)", error.message or "")
            line = source.count("\n", 0, max(0, int(near[1]) - 1)) + 1 if near else None
            return self._broken(path, f"It is not valid JSON5 at line {line or 1}", line)
        if path == self.root and not isinstance(document, dict):
            return self._broken(path, "It must hold one object")
        return self._expand(document, (*chain, path))

    def _expand(self, value: Any, chain: tuple[Path, ...]) -> Any:
        if isinstance(value, list):
            return [self._expand(item, chain) for item in value]
        if not isinstance(value, dict):
            return value
        own = {key: self._expand(item, chain) for key, item in value.items() if key != INCLUDE}
        if INCLUDE not in value:
            return own
        layers = [self._include(name, chain) for name in included_by(value)]
        return reduce(_merge, [*layers, own] if own else layers, {})

    def _include(self, name: object, chain: tuple[Path, ...]) -> Any:
        if not isinstance(name, str) or "\0" in name:
            return self._broken(chain[-1], "$include takes a path or a list of paths")
        path = (chain[-1].parent / name).resolve()
        if not path.is_relative_to(self.root.parent.resolve()):
            return self._broken(chain[-1], f"$include {name} is outside the config's folder")
        if path in (earlier.resolve() for earlier in chain):
            return self._broken(chain[-1], f"$include {name} includes itself")
        if len(chain) > _MAX_DEPTH or len(self.files) > _MAX_FILES:
            return self._broken(chain[-1], f"$include {name} is nested too deeply")
        return self.load(path, chain)

    def _broken(self, path: Path, cause: str, line: int | None = None) -> dict[str, Any]:
        self.on_broken(path, cause, line)
        return {}


def included_by(table: dict[str, Any]) -> list[Any]:
    named = table.get(INCLUDE, [])
    return named if isinstance(named, list) else [named]


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value) for key, value in over.items()}
    return base + over if isinstance(base, list) and isinstance(over, list) else over
