"""A request as a row of parts that do not overlap: tool schemas, then the prompt, in order."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from clawline_probe import javascript as js
from clawline_probe.generations import PROJECT_CONTEXT, Generation, PromptMode
from clawline_probe.project_context import ContextFile, as_sent, in_display_order
from clawline_probe.report import Report, ToolEntry
from clawline_probe.skill_list import CLOSING, OPENING
from clawline_probe.tokens import count_tokens, tokens_for_size

Layer = Literal["workspace", "skills", "core", "tools_schema"]

LAYERS: dict[Layer, str] = {
    "workspace": PROJECT_CONTEXT,
    "skills": "Skills list",
    "core": "OpenClaw's sections",
    "tools_schema": "Tool schemas",
}
SKILLS_LIST = "available_skills"
OPENING_LINES = "Identity"
UNRECORDED = LAYERS["core"]

_SECTION = re.compile(r"(?:^|\n)(?:## |# (?=Project Context$))(.+)", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    layer: Layer
    name: str
    # Either may be unknown. A part of the prompt begins with the line break ahead of it.
    chars: int | None
    text: str | None = None
    # Its tokens, where something better than `text` or `chars` tells them.
    counted: int | None = None

    @cached_property
    def tokens(self) -> int | None:
        if self.counted is not None:
            return self.counted
        if self.text is not None:
            return count_tokens(self.text)
        return None if self.chars is None else tokens_for_size(self.chars)


def _known(layer: Layer, name: str, text: str) -> Part:
    return Part(layer, name, js.length(text), text)


def _heading(file: ContextFile) -> str:
    return f"\n## {file.source.path}\n"


def prompt_files(files: Sequence[ContextFile], generation: Generation) -> list[ContextFile]:
    injected = [file for file in files if file.injected_chars]
    return in_display_order(injected) if generation.files.tidies else injected


def rebuild(
    files: Sequence[ContextFile],
    skills: Part,
    generation: Generation,
    mode: PromptMode,
    total_chars: int | None,
) -> list[Part]:
    """The user's layer exactly. OpenClaw's own sections by name, with their size as one sum."""
    parts = []
    for name in generation.sections(mode):
        parts.append(Part("core", name, None))
        if name.startswith("Skills") and skills.chars:
            parts.append(skills)
        if name == PROJECT_CONTEXT:
            parts += (_file_part(file, generation) for file in prompt_files(files, generation))
    if total_chars is not None:
        rest = total_chars - sum(part.chars or 0 for part in parts)
        parts.insert(0, Part("core", UNRECORDED, max(0, rest)))
    return parts


def _file_part(file: ContextFile, generation: Generation) -> Part:
    heading = _heading(file)
    if file.block is None:
        chars = js.length(heading) + file.injected_chars
        # The file has changed since, but it is probably still in the same language.
        now = file.source.content
        tokens = round(count_tokens(now) * chars / js.length(now)) if now else None
        return Part("workspace", file.source.path, chars, counted=tokens)
    text = heading + as_sent(file.block, generation.files)
    return Part("workspace", file.source.path, js.length(heading + file.block), text)


def rebuilt_text(parts: Sequence[Part]) -> str:
    def shown(part: Part) -> str:
        if part.text is not None or part.layer == "skills" or part.name == UNRECORDED:
            return part.text or ""
        return f"\n{'#' if part.name == PROJECT_CONTEXT else '##'} {part.name}"

    return "".join(shown(part) for part in parts if part.layer != "tools_schema").lstrip("\n")


def split_recorded(text: str, files: Sequence[ContextFile], report: Report) -> list[Part]:
    """A file may hold headings that look like OpenClaw's, so its recorded size tells its end."""
    units = js.to_units(text)
    generation = report.generation
    spans = _file_spans(units, prompt_files(files, generation), generation)
    before = spans[0][0] if spans else len(units)
    opening = units.find(f"\n{OPENING}\n", 0, before)
    closing = units.find(CLOSING, opening, before)
    parts: list[Part] = []
    done = 0
    if 0 <= opening < closing:
        spans.insert(0, (opening, closing + len(CLOSING), SKILLS_LIST))
    for start, end, name in spans:
        parts += _sections(js.from_units(units[done:start]), parts, generation)
        layer: Layer = "skills" if name == SKILLS_LIST else "workspace"
        parts.append(_known(layer, name, js.from_units(units[start:end])))
        done = end
    parts += _sections(js.from_units(units[done:]), parts, generation)
    return _add_up(parts, report.system_prompt.chars)


def _file_spans(
    units: str, files: Sequence[ContextFile], generation: Generation
) -> list[tuple[int, int, str]]:
    # A sandbox shows the files at other paths, so headings are matched by file name.
    headings = [
        re.compile(rf"\n## [^\n]*[\\/]{re.escape(js.to_units(file.name))}\n") for file in files
    ]
    context = units.find(f"\n# {PROJECT_CONTEXT}\n")
    heading = headings[0].search(units, context) if headings and context >= 0 else None
    spans = []
    for file, following in zip(files, [*headings[1:], generation.context_end], strict=False):
        if not heading:
            break
        expected = heading.end() + (js.length(file.block) if file.block else file.injected_chars)
        ends = following.finditer(units, heading.end() - 1)
        end = min(ends, key=lambda match: abs(match.start() - expected), default=None)
        spans.append((heading.start(), end.start() if end else expected, file.source.path))
        heading = end
    return spans


def _sections(text: str, earlier: Sequence[Part], generation: Generation) -> list[Part]:
    """Text ahead of the first heading goes on from the last of OpenClaw's sections."""
    name = next((part.name for part in reversed(earlier) if part.layer == "core"), OPENING_LINES)
    usual = generation.sections("full")
    parts, done = [], 0
    for heading in _SECTION.finditer(text):
        # A sub-agent's brief nests headings of its own.
        if name != "Subagent Context" or heading[1] in usual:
            parts.append(_known("core", name, text[done : heading.start()]))
            name, done = heading[1], heading.start()
    return [part for part in [*parts, _known("core", name, text[done:])] if part.chars]


def _add_up(parts: list[Part], total: int) -> list[Part]:
    """Redaction changes a recorded text's size a little. The report has the true one."""
    core = [place for place, part in enumerate(parts) if part.layer == "core"]
    if core:
        place = max(core, key=lambda place: parts[place].chars or 0)
        error = total - sum(part.chars or 0 for part in parts)
        parts[place] = replace(parts[place], chars=max(0, (parts[place].chars or 0) + error))
    return parts


def tool_parts(
    entries: Sequence[ToolEntry], captured: Mapping[str, dict[str, Any]]
) -> Iterator[Part]:
    for entry in entries:
        if tool := captured.get(entry.name):
            function = {key: tool.get(key) for key in ("name", "description", "parameters")}
            payload = {"type": "function", "function": function}
            text = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
            yield Part("tools_schema", entry.name, js.length(text) + len(","), text)
        else:
            yield Part("tools_schema", entry.name, entry.payload_chars)


def layer_size(parts: Sequence[Part], layer: Layer) -> tuple[int, int]:
    """Chars and tokens, as far as they are known."""
    own = [part for part in parts if part.layer == layer]
    return sum(part.chars or 0 for part in own), sum(part.tokens or 0 for part in own)
