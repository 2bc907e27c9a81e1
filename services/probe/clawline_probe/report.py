"""OpenClaw's `systemPromptReport`: the sizes that it records for a run, and what they show."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError
from pydantic.alias_generators import to_camel

from clawline_probe.generations import MARCH, SEPTEMBER, Generation
from clawline_shared.errors import ClawlineError

_NEAR_LIMIT = 0.85
_HEAVY_TOOL_CHARS = 20_000
_TOOL_FRAME = '{"type":"function","function":{"name":"","description":"","parameters":}},'


class _Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True
    )


class FileEntry(_Record):
    name: str
    path: str = ""
    missing: bool = False
    raw_chars: NonNegativeInt = 0
    injected_chars: NonNegativeInt = 0
    truncated: bool = False

    def size_fault(self, cap: int, budget_left: int) -> str | None:
        """The finding code that the sizes alone justify."""
        if not self.truncated:
            return "FILE_NEAR_LIMIT" if self.raw_chars >= cap * _NEAR_LIMIT else None
        if not self.injected_chars:
            return "FILE_VANISHED"
        return "FILE_CUT_BY_TOTAL" if budget_left < cap else "FILE_CUT"


class SkillEntry(_Record):
    name: str
    block_chars: NonNegativeInt = 0


class ToolEntry(_Record):
    name: str
    summary_chars: NonNegativeInt = 0
    summary_hash: str | None = None
    schema_chars: NonNegativeInt = 0
    schema_hash: str | None = None
    properties_count: int | None = None

    @property
    def payload_chars(self) -> int:
        """`schemaChars` counts the parameters alone. The request has name and description too."""
        return len(_TOOL_FRAME) + len(self.name) + self.summary_chars + self.schema_chars


class _Prompt(_Record):
    chars: NonNegativeInt
    hash: str | None = None


class _Skills(_Record):
    prompt_chars: NonNegativeInt = 0
    hash: str | None = None
    entries: tuple[SkillEntry, ...] = ()


class _Tools(_Record):
    list_chars: NonNegativeInt = 0
    schema_chars: NonNegativeInt = 0
    entries: tuple[ToolEntry, ...] = ()


@dataclass(frozen=True)
class Caps:
    per_file: int
    total: int
    lower: Mapping[str, int]

    def of(self, name: str) -> int:
        return min(self.per_file, self.lower.get(name, self.per_file))


class Report(_Record):
    system_prompt: _Prompt
    source: str = "run"
    generated_at: NonNegativeInt = 0
    session_id: str | None = None
    provider: str | None = None
    model: str | None = None
    workspace_dir: str | None = None
    bootstrap_max_chars: int | None = None
    bootstrap_total_max_chars: int | None = None
    injected_workspace_files: tuple[FileEntry, ...] = ()
    skills: _Skills = _Skills()
    tools: _Tools = _Tools()

    @property
    def generation(self) -> Generation:
        """The one that wrote it, which after an upgrade is not the one that is installed."""
        return SEPTEMBER if self.system_prompt.hash else MARCH

    @property
    def caps(self) -> Caps:
        rules = self.generation.files
        return Caps(
            self.bootstrap_max_chars or rules.file_cap,
            self.bootstrap_total_max_chars or rules.total_cap,
            rules.lower_caps,
        )

    @property
    def tool_chars(self) -> int:
        return sum(tool.payload_chars for tool in self.tools.entries)

    @property
    def tools_are_heavy(self) -> bool:
        return self.tool_chars > max(_HEAVY_TOOL_CHARS, self.system_prompt.chars)


def parse_report(report: object) -> Report:
    try:
        return Report.model_validate(report)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ("systemPromptReport", *first["loc"])))
        raise ClawlineError("REPORT_UNREADABLE", f"{where}: {first['msg']}") from None


@dataclass(frozen=True)
class HarnessSummary:
    fingerprint: str
    prompt_chars: int
    tool_schema_chars: int
    finding_codes: tuple[str, ...]


def summarize_report(system_prompt_report: Mapping[str, object]) -> HarnessSummary:
    """Identify and weigh a run's harness from its report alone.

    The prompt's own hash and size hold the session id, folder and date, so the fingerprint leaves
    them out. A report has no hash of a file, so an edit that keeps a file's size goes unseen.
    """
    report = parse_report(system_prompt_report)
    files, caps = report.injected_workspace_files, report.caps
    identity = [
        [(file.name, file.missing, file.raw_chars, file.truncated) for file in files],
        [caps.per_file, caps.total],
        report.skills.hash or [(skill.name, skill.block_chars) for skill in report.skills.entries],
        sorted(tool.model_dump_json() for tool in report.tools.entries),
    ]
    codes = {"TOOLS_HEAVY"} if report.tools_are_heavy else set()
    budget_left = caps.total
    for file in files:
        if fault := file.size_fault(caps.of(file.name), budget_left):
            codes.add(fault)
        if file.missing and file.name != "BOOTSTRAP.md":
            codes.add("FILE_MISSING")
        budget_left -= file.injected_chars
    return HarnessSummary(
        fingerprint=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
        prompt_chars=report.system_prompt.chars,
        tool_schema_chars=report.tool_chars,
        finding_codes=tuple(sorted(codes)),
    )
