"""What can be wrong with a harness. The words, in each language, are in `static/*.json`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]

SEVERITIES: dict[str, Severity] = {
    "STATE_MISSING": "error",
    "CONFIG_BROKEN": "error",
    "STORE_UNREADABLE": "error",
    "WORKSPACE_MISSING": "error",
    "SECRET": "error",
    "FILE_VANISHED": "error",
    "FILE_CUT": "error",
    "FILE_CUT_BY_TOTAL": "error",
    "FILE_REFUSED": "error",
    "SKILL_BROKEN": "error",
    "OVER_BUDGET": "error",
    "STALE": "warning",
    "RUN_FAILED": "warning",
    "VERSION_UNKNOWN": "warning",
    "REPORT_UNREADABLE": "warning",
    "FILE_UNREADABLE": "warning",
    "VARIABLE_UNSET": "warning",
    "LIMIT_INVALID": "warning",
    "OPEN_CHANNEL": "warning",
    "SECRET_LIKE": "warning",
    "FILE_IGNORED": "warning",
    "FILE_WRONG_CASE": "warning",
    "FILE_MISPLACED": "warning",
    "FILE_ENCODING": "warning",
    "FILE_NEAR_LIMIT": "warning",
    "SKILL_UNMET": "warning",
    "SKILLS_OVER_LIMIT": "warning",
    "SKILLS_SIMILAR": "warning",
    "DUPLICATE_TEXT": "warning",
    "TOOLS_HEAVY": "warning",
    "CONTEXT_HEAVY": "warning",
    "HISTORY_UNAVAILABLE": "warning",
    "CACHE_BREAK": "info",
    "FILE_MISSING": "info",
    "BOOTSTRAP_PENDING": "info",
    "HEADING_COLLISION": "info",
    "SKILL_SHADOWED": "info",
    "SKILLS_SHORTENED": "info",
    "BUNDLED_UNKNOWN": "info",
    "VERSION_ASSUMED": "info",
    "STATE_MOVED": "info",
    "NO_REPORT": "info",
}

# Faults in reading the install, as against faults in the harness that was read.
READING_FAULTS = ("STATE_MISSING", "CONFIG_BROKEN", "STORE_UNREADABLE", "WORKSPACE_MISSING")


@cache
def english() -> dict[str, Any]:
    words: dict[str, Any] = json.loads(files(__package__).joinpath("static/en.json").read_bytes())
    return words


def fill(template: str, values: Mapping[str, str | int]) -> str:
    shown = {name: f"{v:,}" if isinstance(v, int) else v for name, v in values.items()}
    if "reason" in values:
        shown["reason"] = english()["reasons"][values["reason"]].format_map(shown)
    return template.format_map(shown)


@dataclass(frozen=True)
class Finding:
    code: str
    values: Mapping[str, str | int] = field(default_factory=dict)
    file: str | None = None
    line: int | None = None
    tokens: int | None = None

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.code]

    @property
    def message(self) -> str:
        return fill(english()["findings"][self.code][0], self.values)

    @property
    def fix(self) -> str:
        return fill(english()["findings"][self.code][1], self.values)

    @property
    def advice(self) -> str:
        return f"{self.message} {self.fix}"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    rank = {code: place for place, code in enumerate(SEVERITIES)}
    return sorted(findings, key=lambda finding: (rank[finding.code], -(finding.tokens or 0)))
