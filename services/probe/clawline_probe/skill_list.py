"""The `<available_skills>` list: all that the model knows of a skill until it reads the file."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from html import escape, unescape

from clawline_probe import javascript as js
from clawline_probe.generations import SkillRules

OPENING, CLOSING = "<available_skills>", "</available_skills>"

_ITEM = re.compile(
    r"<skill>\n    <name>([^<]*)</name>\n(?:    <description>([^<]*)</description>\n)?"
    r"    <location>([^<]*)</location>\n"
)
_SHORT_DESCRIPTION = range(4, 221)
_SHORTEST_FOR_CONTEXT = 64
_CONTEXT_TOKENS_PER_CHAR = 5
# By the form of the descriptions, what 2026.9's notes add: with every skill, and with some dropped.
_EXTRA_CHARS = {"whole": (0, 74), "short": (111, 123), "none": (94, 106)}


@dataclass(frozen=True)
class Listing:
    name: str
    description: str | None
    location: str

    @cached_property
    def block(self) -> str:
        fields = {"name": self.name, "description": self.description, "location": self.location}
        lines = "".join(
            f"    <{tag}>{escape(value).replace('&#x27;', '&apos;')}</{tag}>\n"
            for tag, value in fields.items()
            if value is not None
        )
        return f"<skill>\n{lines}  </skill>"

    def shortened(self, limit: int) -> "Listing":
        if self.description is None or not limit:
            return replace(self, description=None)
        units = js.to_units(js.squeeze(self.description))
        if len(units) > limit:
            units = f"{js.whole_head(units, limit - 3).rstrip()}..."
        return replace(self, description=js.from_units(units))


def render_list(listings: Sequence[Listing]) -> str:
    blocks = "".join(f"  {listing.block}\n" for listing in listings)
    return blocks and f"{OPENING}\n{blocks}{CLOSING}"


def parse_list(prompt: str) -> list[Listing]:
    return [
        Listing(unescape(item[1]), item[2] and unescape(item[2]), unescape(item[3]))
        for item in _ITEM.finditer(prompt)
    ]


def _own_chars(rules: SkillRules, shown: int, total: int, limit: int | None) -> int:
    """The size of OpenClaw's words ahead of the list, which count against the cap too."""
    if not rules.shortens:
        return rules.preamble_chars
    all_shown, some_dropped = _EXTRA_CHARS[
        "whole" if limit is None else "short" if limit else "none"
    ]
    extra = some_dropped + len(f"{shown}{total}") if shown < total else all_shown
    return rules.preamble_chars + extra


def _largest(options: range, fits: Callable[[int], bool]) -> int | None:
    place = bisect_right(options, False, key=lambda option: not fits(option))
    return options[place - 1] if place else None


@lru_cache(maxsize=8)  # Agents often have the same skills.
def fit_list(
    listings: tuple[Listing, ...], rules: SkillRules, *, most: int, cap: int, context_tokens: int
) -> list[Listing]:
    """Apply the limits on count and size. 2026.9 gives up descriptions before it drops a skill."""

    def form(count: int, limit: int | None) -> list[Listing]:
        return [one if limit is None else one.shortened(limit) for one in listings[:count]]

    def own_chars(count: int, limit: int | None) -> int:
        return _own_chars(rules, count, len(listings), limit)

    def fits(count: int, limit: int | None) -> bool:
        return js.length(render_list(form(count, limit))) + own_chars(count, limit) <= cap

    count, limit = min(most, len(listings)), None
    if not fits(count, None):
        leanest = 0 if rules.shortens else None
        count = _largest(range(count + 1), lambda fewer: fits(fewer, leanest)) or 0
        if rules.shortens:
            limit = _largest(_SHORT_DESCRIPTION, lambda size: fits(count, size)) or 0
    if not rules.shortens:
        return form(count, limit)
    # The prompt is trimmed before it is measured again, which costs it two leading blank lines.
    has_note = limit is not None or count < len(listings)
    around = own_chars(count, limit) - (0 if has_note else 2)
    return fit_to_context(form(count, limit), around, context_tokens)


def fit_to_context(listings: list[Listing], around: int, context_tokens: int) -> list[Listing]:
    """2026.9 shortens descriptions again for a model with a small context window."""
    room = context_tokens // _CONTEXT_TOKENS_PER_CHAR - around

    def size(limit: int) -> int:
        return js.length(render_list([one.shortened(limit) for one in listings]))

    whole = js.length(render_list(listings))
    if whole <= room:
        return listings
    options = range(_SHORTEST_FOR_CONTEXT, _SHORT_DESCRIPTION.stop)
    limit = _largest(options, lambda limit: size(limit) <= room) or _SHORTEST_FOR_CONTEXT
    return [one.shortened(limit) for one in listings] if size(limit) < whole else listings
