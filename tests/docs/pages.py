"""The manual's pages, taken apart by a Markdown parser. Nothing of them is copied here."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.components import ROOT


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [line for line in lines if shlex.split(line, comments=True)]

    @property
    def is_settings(self):
        return self.language == "dotenv" or (
            self.language in SHELLS and all(re.fullmatch(r"\w+=\S*", c) for c in self.commands)
        )

    @property
    def is_shell(self):
        return self.language in SHELLS and not self.is_settings


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    @cached_property
    def text(self):
        return self.path.read_text("utf-8")

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    @property
    def _inline(self):
        return [child for token in self._tokens for child in token.children or []]

    @property
    def blocks(self):
        fences = (token for token in self._tokens if token.type == "fence")
        return [Block(f"{self}:{each.map[0] + 1}", each.info, each.content) for each in fences]

    @property
    def spans(self):
        return [token.content for token in self._inline if token.type == "code_inline"]

    @property
    def links(self):
        return [
            token.attrs[a] for token in self._inline for a in ("href", "src") if a in token.attrs
        ]

    @property
    def anchors(self):
        """As GitHub makes them."""
        return {
            re.sub(r"[^\w\- ]", "", self._tokens[index + 1].content.lower()).replace(" ", "-")
            for index, token in enumerate(self._tokens)
            if token.type == "heading_open"
        }


SHELLS = ("sh", "bash", "shell")
# The changelog names what no longer exists.
FILES = [path for path in sorted(ROOT.glob("*.md")) if path.name != "CHANGELOG.md"]
PAGES = [Page(path) for path in [*FILES, *sorted(ROOT.glob("docs/*.md"))]]
BLOCKS = [block for page in PAGES for block in page.blocks]


def simple_commands(line):
    """The words of each command in a line, without comments and redirections."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if word in ("<", ">", ">>"):
            next(lexer, None)
        elif word in ("|", "||", "&&", "&", ";", "(", ")"):
            commands.append([])
        else:
            commands[-1].append(word)
    return [words for words in commands if words]
