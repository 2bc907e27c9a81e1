"""Where two prompts first differ. A provider's cache serves only what comes before that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from clawline_probe.layers import Part
from clawline_probe.tokens import count_tokens

# 2026.9 moves this out of the system prompt before sending it, so it breaks no cache.
_RELOCATED = re.compile(r"<!-- OPENCLAW-RELOCATABLE-BOUNDARY -->\s*Runtime: [^\n]*")


@dataclass(frozen=True)
class PrefixBreak:
    part: str
    # Within that part's text; for a file, that is the line of the file.
    line: int
    before: str
    after: str
    tokens_before: int
    tokens_after: int


def cached_form(text: str) -> str:
    return _RELOCATED.sub("", text)


def find_break(earlier: str, parts: Sequence[Part]) -> PrefixBreak | None:
    """Compare an earlier text with `parts`. One whose text is unknown counts as the same."""
    texts = [cached_form(part.text or "") for part in parts]
    earlier, later = cached_form(earlier), "".join(texts)
    if earlier == later or not later:
        return None
    pairs = enumerate(zip(earlier, later, strict=False))
    same = next((offset for offset, (a, b) in pairs if a != b), min(len(earlier), len(later)))
    start = 0
    for place, text in enumerate(texts):
        if same < start + len(text) or start + len(text) == len(later):
            rest = sum(part.tokens or 0 for part in parts[place + 1 :])
            after = count_tokens(text[same - start :]) + rest
            heading_lines = 2 if parts[place].layer == "workspace" else 1
            return PrefixBreak(
                part=parts[place].name,
                line=max(1, text.count("\n", 0, same - start) + 1 - heading_lines),
                before=_line_at(earlier, same),
                after=_line_at(later, same),
                tokens_before=max(0, sum(part.tokens or 0 for part in parts) - after),
                tokens_after=after,
            )
        start += len(text)
    return None


def _line_at(text: str, offset: int) -> str:
    return text[text.rfind("\n", 0, offset) + 1 :].partition("\n")[0]
