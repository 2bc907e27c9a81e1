"""The YAML at the top of a `SKILL.md`, read as strictly or as kindly as OpenClaw reads it."""

import json
import re
from functools import lru_cache
from typing import Any

import pyjson5
import yaml

from clawline_probe.loose import table_at

_FENCED = re.compile(r"---[^\S\n]*\n((?s:.*?))(?<=\n)---[^\S\n]*(?:\n|\Z)")
_FREE_TEXT_FIELDS = ("description", "summary", "read_when")
_FREE_TEXT = re.compile(rf"({'|'.join(_FREE_TEXT_FIELDS)}):[ \t]*([^|>\s].*)")

# The C loader is ten times faster, but deep nesting overflows its stack instead of raising.
_FAST_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_FAST_LOADER_CHARS = 2_000

# PyYAML refuses these, or breaks a line at them, where OpenClaw's parser takes them as text.
# Code points that Unicode leaves unassigned stand in for them.
_CONTROLS = (*range(9), 11, 12, *range(14, 32), *range(0x7F, 0xA0), 0x2028, 0x2029)
_HIDE = {code: 0xE2000 + code for code in _CONTROLS}
_RESTORE = {stand_in: code for code, stand_in in _HIDE.items()}


class FrontMatterError(Exception):
    """`reason` is a key of `reasons` in the language files."""

    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line


def strip_front_matter(source: str) -> str:
    fenced = _FENCED.match(source)
    return source[fenced.end() :].lstrip() if fenced else source


@lru_cache(maxsize=1_000)  # `check` reads the shared skills for every agent.
def read_front_matter(source: str, *, forgiving: bool) -> dict[str, Any]:
    """Every scalar stays a string, so a skill named `no` or `1.10` keeps its name."""
    if source.startswith("\ufeff") and not forgiving:
        raise FrontMatterError("bom")
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    fenced = _FENCED.match(source)
    if not fenced:
        raise FrontMatterError("unclosed" if source.startswith("---") else "no_front_matter")
    block = fenced[1].translate(_HIDE)
    fields = _load_repaired(block, forgiving)
    if isinstance(description := fields.get("description"), list | dict):
        fields["description"] = _as_text(description, block)
    return {k: v.translate(_RESTORE) if isinstance(v, str) else v for k, v in fields.items()}


def _as_text(description: list[Any] | dict[str, Any], block: str) -> str:
    """A description such as `[TODO: say more]` is a list to YAML, and still text to OpenClaw."""
    line = re.search(r"^description:(.*)", block, re.MULTILINE)
    written = line[1].strip() if line else ""
    items = description.values() if isinstance(description, dict) else description
    if ":" in written or not all(isinstance(item, str) for item in items):
        return written
    return json.dumps(description, ensure_ascii=False, separators=(",", ":"))


def _load_repaired(block: str, forgiving: bool) -> dict[str, Any]:
    for _ in range(len(_FREE_TEXT_FIELDS) if forgiving else 0):
        try:
            return _load(block)
        except FrontMatterError as error:
            block = _quote_free_text(block, error.line - 1)
    return _load(block)


def _load(block: str) -> dict[str, Any]:
    try:
        loader: Any = (_FAST_LOADER if len(block) < _FAST_LOADER_CHARS else yaml.BaseLoader)(block)
        root = loader.get_single_node()
        if root is None:
            return {}
        if not isinstance(root, yaml.MappingNode):
            raise FrontMatterError("bad_yaml", 2)
        seen = set()
        for key, _ in root.value:
            if not isinstance(key.value, str) or key.value in seen:
                raise FrontMatterError("bad_yaml", key.start_mark.line + 2)
            seen.add(key.value)
        return table_at(loader.construct_document(root))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        last_line = max(0, block.count("\n") - 1)
        raise FrontMatterError("bad_yaml", min(mark.line, last_line) + 2 if mark else 2) from None


def _quote_free_text(block: str, line: int) -> str:
    """2026.9 takes a description that is bad YAML as plain text, if the fault is on its line."""
    lines = block.split("\n")
    field = _FREE_TEXT.match(lines[line - 1])
    if not field or (field[1] != "description" and ": " not in field[2]):
        return block
    value = field[2].strip()
    if len(value) > 1 and value[0] in "\"'" and value[-1] == value[0]:
        value = value[1:-1]
    lines[line - 1] = f"{field[1]}: {json.dumps(value, ensure_ascii=False)}"
    return "\n".join(lines)


def openclaw_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    metadata = fields.get("metadata")
    if isinstance(metadata, str):
        try:
            metadata = pyjson5.decode(metadata)
        except pyjson5.Json5Exception:
            return {}
    return table_at(metadata, "openclaw") or table_at(metadata, "clawdbot")
