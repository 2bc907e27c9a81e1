"""The large texts of a harness, masked, each made only when it is asked for."""

from collections.abc import Callable
from functools import partial

from clawline_probe.harness import Harness
from clawline_probe.layers import rebuilt_text
from clawline_probe.loose import Json
from clawline_probe.project_context import ContextFile
from clawline_probe.skill_search import Skill
from clawline_probe.tokens import count_tokens

_SKILL_FILE_BYTES = 1024 * 1024


def text_views(harness: Harness) -> dict[str, Callable[[], Json]]:
    """Every text that can be asked for, by the id under which `probe_view` names it."""

    def plain(text: str) -> Json:
        return {"text": harness.mask(text), "tokens": count_tokens(text)}

    def skill_file(skill: Skill) -> Json:
        assert skill.local
        with skill.local.open("rb") as file:
            return plain(file.read(_SKILL_FILE_BYTES).decode(errors="replace"))

    views: dict[str, Callable[[], Json]] = {"prompt": lambda: plain(prompt_text(harness))}
    for place, part in enumerate(harness.parts):
        if part.text and part.layer != "skills":
            views[f"part:{place}"] = partial(plain, part.text.lstrip("\n"))
    for place, file in enumerate(harness.files):
        if has_text(file):
            views[f"file:{place}"] = partial(_file_text, harness, file)
    for place, one in enumerate(harness.listed_skills):
        if has_file(one.skill):
            views[f"skill:{place}"] = partial(skill_file, one.skill)
    return views


def prompt_text(harness: Harness) -> str:
    if harness.recording:
        return harness.recording.text
    return rebuilt_text(harness.parts) if harness.source == "rebuild" else ""


def has_text(file: ContextFile) -> bool:
    return bool(file.source.content and file.source.content.strip())


def has_file(skill: Skill) -> bool:
    return skill.file_bytes is not None and not skill.absent


def _file_text(harness: Harness, file: ContextFile) -> Json:
    content = file.source.content or ""
    text = harness.mask(content)
    lines, masked = content.split("\n"), text.split("\n")
    partial_lines = file.loss.partial.items() if file.loss else ()
    return {
        "text": text,
        "lost": file.loss.ranges if file.loss else [],
        "partial": {n: kept for n, kept in partial_lines if lines[n - 1] == masked[n - 1]},
    }
