"""`openclaw.json`: JSON5, with `$include` and `${VARIABLES}`."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from clawline_probe.disk import Disk
from clawline_probe.findings import Finding
from clawline_probe.loose import count_at, list_at, table_at
from clawline_shared.openclaw_config import MAX_BYTES, ConfigReader

_CAPS = ("bootstrapMaxChars", "bootstrapTotalMaxChars")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}")
_SCHEME = re.compile(r"(?i)^(?:bearer|basic|token) +")
_SECRET_NAME = re.compile(r"(?i)(?:token|secret|password|api[-_]?key|_key|authorization)$")


@dataclass
class Config:
    path: Path
    values: dict[str, Any] = field(default_factory=dict)
    # The environment that the Gateway would have: the caller's, over `.env`, over `env` keys.
    variables: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)


def load_config(path: Path, state: Path, environment: Mapping[str, str], disk: Disk) -> Config:
    """Read what can be read. A broken file counts as empty, and becomes a finding."""
    config = Config(path)

    def note_broken(file: Path, cause: str, line: int | None) -> None:
        finding = Finding("CONFIG_BROKEN", {"name": file.name, "cause": cause}, str(file), line)
        if finding not in config.findings:
            config.findings.append(finding)

    reader = ConfigReader(path, lambda file: disk.read(file, MAX_BYTES), note_broken, config.files)
    written = table_at(reader.load(path)) if disk.status(path) else {}
    inline = table_at(written, "env") | table_at(written, "env", "vars")
    saved = _read_dotenv(state / ".env", disk)
    declared = {name: value for name, value in (inline | saved).items() if isinstance(value, str)}
    config.variables = declared | dict(environment)
    unset: set[str] = set()
    config.values = _substitute(written, config.variables, unset)
    config.secrets = set(_secrets([config.values, saved]))
    if unset:
        names = ", ".join(sorted(unset))
        config.findings.append(Finding("VARIABLE_UNSET", {"names": names}, str(path)))
    if names := ", ".join(sorted(set(_unusable_limits(config.values)))):
        config.findings.append(Finding("LIMIT_INVALID", {"names": names}, str(path)))
    return config


def _unusable_limits(values: dict[str, Any]) -> Iterator[str]:
    agents = table_at(values, "agents")
    scopes = [agents.get("defaults"), *table_at(agents, "entries").values()]
    for scope in [*scopes, *list_at(agents, "list")]:
        yield from (key for key in _CAPS if key in table_at(scope) and not count_at(scope, key))
    limits = table_at(values, "skills", "limits")
    yield from (f"skills.limits.{key}" for key in limits if count_at(limits, key) is None)


def _read_dotenv(path: Path, disk: Disk) -> dict[str, str | None]:
    try:
        source = disk.read(path, MAX_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return {}
    return dotenv_values(stream=io.StringIO(source), interpolate=False)


def _substitute(value: Any, variables: Mapping[str, str], unset: set[str]) -> Any:
    def look_up(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if not variables.get(match[2]):
            unset.add(match[2])
        return variables.get(match[2]) or match[0]

    if isinstance(value, str):
        return _VARIABLE.sub(look_up, value)
    if isinstance(value, list):
        return [_substitute(item, variables, unset) for item in value]
    if isinstance(value, dict):
        # A key or token that only the Gateway's environment holds changes no prompt.
        return {
            key: _substitute(item, variables, set() if _SECRET_NAME.search(key) else unset)
            for key, item in value.items()
        }
    return value


def _secrets(value: Any, key: str = "") -> Iterator[str]:
    """The install's own keys, so that they are masked even where nothing marks them as keys."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item)
    elif isinstance(value, str) and _SECRET_NAME.search(key) and _could_be_a_key(value):
        yield value
        # A header's key is also known without the word ahead of it.
        if _could_be_a_key(bare := _SCHEME.sub("", value)):
            yield bare


def _could_be_a_key(value: str) -> bool:
    return len(value) >= 12 and not _VARIABLE.search(value)
