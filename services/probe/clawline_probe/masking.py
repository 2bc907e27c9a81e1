"""Keeping secrets out of all that the probe shows or stores, with every line left in its place."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from clawline_probe import javascript as js
from clawline_probe.loose import map_texts
from clawline_probe.project_context import ContextFile
from clawline_shared.redaction import MASK, mask_secrets

_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----"
    r"(?:[\w+/=\s\\:,]|-(?!----))*+(?:-----END [A-Z ]{0,40}-----)?"
)
_SHORTEST = 8
_LONG = 10_000


def _by_shape(text: str) -> str:
    return mask_secrets(_KEY_BLOCK.sub(lambda key: MASK + "\n" * key[0].count("\n"), text))


# Several checks and views each mask a whole file, and one may be megabytes long.
_by_shape_once = lru_cache(maxsize=16)(_by_shape)


class Masker:
    """`known` are the install's own keys. `files` tell where a cut has split a secret."""

    def __init__(self, known: Iterable[str] = (), files: Iterable[ContextFile] = ()) -> None:
        # The longest first: a key that begins with another would otherwise keep its end.
        self._known = sorted((key for key in known if "\n" not in key), key=len, reverse=True)
        self._pieces = sorted({*self._split_secrets(files)}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        text = self.whole_secrets(text)
        for piece in self._pieces:
            text = text.replace(piece, MASK)
        return js.replace_half_pairs(text)

    def whole_secrets(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        # Ahead of the shapes, one of which may match only the start of a known key.
        for secret in self._known:
            text = text.replace(secret, MASK)
        return (_by_shape_once if len(text) > _LONG else _by_shape)(text)

    def deep(self, value: Any) -> Any:
        return map_texts(value, cache(self.__call__))

    def _split_secrets(self, files: Iterable[ContextFile]) -> Iterator[str]:
        """A cut can leave part of a secret in the prompt, without the start that gives it away."""
        for file in files:
            if not file.loss or not file.injected_chars:
                continue
            content = (file.source.content or "").rstrip(js.WHITESPACE)
            for key in _KEY_BLOCK.findall(content):
                words = (word for word in key.split() if len(word) >= _SHORTEST)
                yield from (
                    word for word in words if word in (file.block or "") and "-" not in word
                )
            lines = content.split("\n")
            masked = self.whole_secrets(file.source.content or "").split("\n")
            for number, (before, after) in file.loss.partial.items():
                line = lines[number - 1]
                edges = [*line[:before].split()[-1:], *line[len(line) - after :].split()[:1]]
                hidden = (edge for edge in edges if edge not in masked[number - 1])
                yield from (edge for edge in hidden if len(edge) >= _SHORTEST)
