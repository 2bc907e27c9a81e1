"""Markdown as a tree of known tags. The page builds elements from it, and never parses HTML."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Past this, text is shown as it is: parsing it would keep every other viewer waiting.
_PARSED_CHARS = 40_000
_MAX_DEPTH = 40
_LINK = re.compile(r"(https?://|mailto:)", re.I)
_TAG = re.compile(r"p|h[1-6]|blockquote|ul|ol|li|em|strong|s|a|table|thead|tbody|tr|th|td")

# No images: loading one would tell its host who is looking, and whatever its address holds.
_PARSER = MarkdownIt("js-default", {"html": False, "maxNesting": 20}).disable(
    ["image", "reference"]
)


def tree_of(text: str) -> list[Any]:
    if len(text) > _PARSED_CHARS:
        return [["pre", {}, text]]
    root: list[Any] = []
    _grow([root], _PARSER.parse(text))
    return root


def _grow(open_nodes: list[list[Any]], tokens: list[Token]) -> None:
    for token in tokens:
        parent = open_nodes[-1]
        if token.nesting == 1:
            node = _element(token) if len(open_nodes) < _MAX_DEPTH else None
            if node:
                parent.append(node)
            open_nodes.append(node or parent)
        elif token.nesting == -1:
            open_nodes.pop()
        elif token.type == "inline":
            _grow(open_nodes, token.children or [])
        elif token.type in ("fence", "code_block"):
            parent.append(["pre", {}, token.content])
        elif token.type == "code_inline":
            parent.append(["code", {}, token.content])
        elif token.tag in ("br", "hr"):
            parent.append([token.tag, {}])
        elif token.content:
            parent.append(token.content)


def _element(token: Token) -> list[Any] | None:
    """None where only the content is kept."""
    if token.hidden or not _TAG.fullmatch(token.tag):
        return None
    if token.tag == "a":
        address = str(token.attrs["href"])
        return ["a", {"href": address}] if _LINK.match(address) else None
    return [token.tag, {"start": token.attrs["start"]} if "start" in token.attrs else {}]
