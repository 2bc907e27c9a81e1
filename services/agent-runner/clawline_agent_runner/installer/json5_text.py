"""Editing valid JSON5 in place, so that its comments and layout stay as they are."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import pyjson5

Key = str | int

_BLANK = re.compile(r"(?:[\s\ufeff]+|//[^\r\n\u2028\u2029]*|/\*.*?\*/)*+", re.S)
_WORD = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^\s,:\]}/]+""", re.S)


@dataclass
class _Node:
    """Spans of the text. A member starts at its key, and its value at `start`."""

    member_start: int
    start: int
    end: int = 0
    comma: int | None = None
    members: dict[Key, "_Node"] = field(default_factory=dict)


def replace(text: str, path: list[Key], value: Any) -> str:
    node = _find(text, path)
    return text[: node.start] + _written(text, value, _indent(text, node)) + text[node.end :]


def add(text: str, parent: list[Key], key: str | None, value: Any) -> str:
    """Add a last member to an object or, with no key, to an array."""
    node = _find(text, parent)
    last = max(node.members.values(), key=lambda member: member.start, default=None)
    outer = _indent(text, node)
    indent = outer + "  "
    if last and "\n" in text[node.start : last.member_start]:
        indent = _indent(text, last)
    label = "" if key is None else f"{json.dumps(key, ensure_ascii=False)}: "
    member = _newline(text) + indent + label + _written(text, value, indent)
    place = len(text[: node.end - 1].rstrip())
    if not last:
        closing = _newline(text) + outer if place == node.start + 1 == node.end - 1 else ""
        return text[:place] + member + closing + text[place:]
    if last.comma is not None:
        return f"{text[:place]}{member},{text[place:]}"
    return f"{text[: last.end]},{text[last.end : place]}{member}{text[place:]}"


def remove(text: str, path: list[Key]) -> str:
    parent = _find(text, path[:-1])
    node = parent.members.pop(path[-1])
    before = text[: node.member_start].rstrip()
    after = text[node.end :]
    if node.comma is not None:
        after = text[node.end : node.comma] + text[node.comma + 1 :]
    elif commas := [each.comma for each in parent.members.values() if each.comma is not None]:
        before = before[: max(commas)] + before[max(commas) + 1 :]
    if len(before) == parent.start + 1 and after.lstrip()[0] in "}]":
        return before + after.lstrip()
    # The line before may end in a comment, which would swallow what follows.
    ends_line = after.lstrip(" \t")[0] in "\r\n" or "//" not in before.rpartition("\n")[2]
    return before + ("" if ends_line else _newline(text)) + after


def _find(text: str, path: list[Key]) -> _Node:
    start = _skip(text, 0)
    node = _scan(text, start, start)
    for key in path:
        node = node.members[key]
    return node


def _scan(text: str, member_start: int, start: int) -> _Node:
    node = _Node(member_start, start)
    if text[start] not in "{[":
        node.end = _word_end(text, start)
        return node
    position = _skip(text, start + 1)
    while text[position] not in "}]":
        key: Key = len(node.members)
        value_start = position
        if text[start] == "{":
            key_end = _word_end(text, position)
            (key,) = pyjson5.decode(f"{{{text[position:key_end]}:0}}")
            value_start = _skip(text, _skip(text, key_end) + 1)
        member = node.members[key] = _scan(text, position, value_start)
        position = _skip(text, member.end)
        if text[position] == ",":
            member.comma, position = position, _skip(text, position + 1)
    node.end = position + 1
    return node


def _skip(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _word_end(text: str, position: int) -> int:
    word = _WORD.match(text, position)
    assert word, "the text is valid JSON5"
    return word.end()


def _indent(text: str, node: _Node) -> str:
    line = text[text.rfind("\n", 0, node.member_start) + 1 : node.member_start]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _written(text: str, value: Any, indent: str) -> str:
    return json.dumps(value, indent=2).replace("\n", _newline(text) + indent)
