"""What an agent is for, in its own files' words. No model is asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clawline_probe.project_context import ContextFile

_QUOTED_FROM = ("AGENTS.md", "SOUL.md", "IDENTITY.md")
_NAME = re.compile(r"^[-* \t]*(?:Name|名字|名称)[* \t]*[:：][* \t]*([^\s_(*].{0,60})", re.I | re.M)
_PURPOSE_HEADING = re.compile(r"(?i)\b(?:purpose|role|mission|who you are)\b|职责|角色|使命|目标")
_NOT_PROSE = ("#", "<!--", "|", "---", "===", "![")
_SEARCHED_CHARS = 20_000
_QUOTE_CHARS = 280


@dataclass(frozen=True)
class Purpose:
    name: str | None
    quote: str
    file: ContextFile
    line: int


def find_purpose(files: Sequence[ContextFile]) -> Purpose | None:
    """The first paragraph under a heading such as Purpose or Role, or else the very first."""
    given = {file.name: file for file in reversed(files) if file.injected_chars}
    texts = {name: (file.source.content or "")[:_SEARCHED_CHARS] for name, file in given.items()}
    named = _NAME.search(texts.get("IDENTITY.md", ""))
    paragraphs = [
        (not _PURPOSE_HEADING.search(heading), order, line, text)
        for order, name in enumerate(_QUOTED_FROM)
        for heading, line, text in _paragraphs(texts.get(name, ""))
    ]
    if not paragraphs:
        return None
    _, order, line, text = min(paragraphs)
    return Purpose(named[1].strip() if named else None, text, given[_QUOTED_FROM[order]], line)


def _paragraphs(text: str) -> Iterator[tuple[str, int, str]]:
    """Each with the heading above it, and its first line."""
    heading, first, quote, closer = "", 0, "", ""
    for number, raw in enumerate([*text.removeprefix("\ufeff").split("\n"), ""], 1):
        line = raw.strip()
        if closer:
            closer = "" if line.startswith(closer) else closer
            continue
        if line.startswith(("```", "~~~")) or (number == 1 and line == "---"):
            closer = line[:3]
        elif line and not line.startswith(_NOT_PROSE):
            first = first if quote else number
            quote = f"{quote} {line}".strip() if len(quote) < _QUOTE_CHARS else quote
            continue
        if quote:
            yield heading, first, quote
        heading, quote = (line if line.startswith("#") else heading), ""
