"""The result of a probe: one session's harness, as it was recorded or as it is predicted."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from clawline_probe.controls import Control
from clawline_probe.drift import Change
from clawline_probe.findings import READING_FAULTS, Finding
from clawline_probe.generations import Generation, PromptMode
from clawline_probe.layers import Layer, Part, layer_size
from clawline_probe.masking import Masker
from clawline_probe.prefix import PrefixBreak
from clawline_probe.project_context import ContextFile
from clawline_probe.purpose import Purpose
from clawline_probe.recordings import Recording
from clawline_probe.report import Caps, Report
from clawline_probe.sessions import Session
from clawline_probe.skill_list import Listing
from clawline_probe.skill_search import Skill
from clawline_probe.workspace import MapItem


@dataclass(frozen=True)
class ListedSkill:
    skill: Skill
    chars: int
    # None where only the report's size is known.
    listing: Listing | None


@dataclass(kw_only=True)
class Harness:
    agent_id: str
    agents: list[str]
    session: Session
    generation: Generation
    version: str | None
    mode: PromptMode
    caps: Caps
    # In the order in which they spend the budget, then those that are left out.
    files: list[ContextFile]
    listed_skills: list[ListedSkill]
    parts: list[Part]
    # None in a prediction, which takes no size from a run.
    report: Report | None
    model: str | None = None
    context_tokens: int | None = None
    workspace: str | None = None
    # Folders that a report made for sharing does not name, each with its stand-in.
    private_paths: dict[str, str] = field(default_factory=dict)
    state: Path | None = None
    recording: Recording | None = None
    absent_skills: list[Skill] = field(default_factory=list)
    workspace_map: list[MapItem] = field(default_factory=list)
    controls: list[Control] = field(default_factory=list)
    purpose: Purpose | None = None
    changes: list[Change] | None = None
    prefix_break: PrefixBreak | None = None
    findings: list[Finding] = field(default_factory=list)
    mask: Masker = field(default_factory=Masker)

    @property
    def source(self) -> Literal["transcript", "rebuild", "none"]:
        if self.recording:
            return "transcript"
        has_files = any(file.source.content is not None for file in self.files)
        return "rebuild" if self.mode != "none" and (has_files or self._has_list) else "none"

    @property
    def _has_list(self) -> bool:
        return any(one.listing for one in self.listed_skills)

    @property
    def error(self) -> str | None:
        return next((one.advice for one in self.findings if one.code in READING_FAULTS), None)

    def size(self, layer: Layer) -> tuple[int, int] | None:
        """Without a run, nothing tells the size of OpenClaw's sections or of the tool schemas."""
        if not self.report and layer in ("core", "tools_schema"):
            return None
        return layer_size(self.parts, layer)

    @property
    def tokens(self) -> int:
        return sum(part.tokens or 0 for part in self.parts)
