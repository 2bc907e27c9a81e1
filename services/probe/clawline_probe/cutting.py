"""How OpenClaw shortens a file that is over its cap, and which lines the model loses by it.

Every string here is in UTF-16 units (see `javascript.to_units`).
"""

import re
from dataclasses import dataclass, replace

from clawline_probe.javascript import from_units, squeeze, to_units, whole_head, whole_tail
from clawline_probe.tokens import count_tokens

# The words by which 2026.9 picks lines for its digest of AGENTS.md: first the strong, then others.
_STRONG = (
    r"\b(?:must|never|do not|required|scoped|before subtree|AGENTS\.md"
    r"|secret|security|credential)\b"
    f"|{to_units('🔴')}|禁止|嚴禁|不得|切勿|絕不|絕對不"
)
_WEAK = r"\b(?:test|validation|command|commit|push|pr|github|owner)\b|必須|務必|一律|紅線"
_STRONG_RULE = re.compile(_STRONG, re.ASCII | re.IGNORECASE)
_DIGESTIBLE = re.compile(
    rf"^(?:#{{1,6}}|[-*+]|\d+[.)]) .|{_STRONG}|{_WEAK}", re.ASCII | re.IGNORECASE
)
_DIGEST_LINE_CAP = 240
_FENCES = ("```", "~~~")
_HEADING = re.compile(r"\ufeff?#{1,6}[ \t]")


@dataclass(frozen=True)
class Cut:
    text: str
    # What is left of the file: so many units of its start, a span near its end, and single lines.
    head: int
    tail: range = range(0)
    rescued: frozenset[int] = frozenset()

    def within(self, budget: int) -> "Cut":
        """The last resort, when even the shortened text is more than the total has left."""
        if len(self.text) <= budget:
            return self
        kept = whole_head(self.text, budget if budget <= 3 else budget - 1)
        return replace(
            self,
            text=kept if budget <= 3 else f"{kept}…",
            head=min(self.head, len(kept)),
            tail=self.tail[: len(kept) - len(self.text)],
        )


def _notice(name: str) -> str:
    return f"[...truncated, read {name} for full content...]"


def _tally(name: str, kept: str, units: str) -> str:
    return f"…(truncated {name}: kept {kept} chars of {len(units)})…"


def _marker(name: str, head: int, tail: int, units: str) -> str:
    return f"\n{_notice(name)}\n{_tally(name, f'{head}+{tail}', units)}\n"


def _cut(units: str, text: str, head: str, tail: str) -> Cut:
    return Cut(text, len(head), range(len(units) - len(tail), len(units)))


def cut_fixed_shares(units: str, name: str, cap: int) -> Cut:
    """2026.3: 70% of the cap from the start and 20% from the end, even through an emoji."""
    first, last = int(cap * 0.7), int(cap * 0.2)
    head, tail = units[:first], units[-last:]
    return _cut(units, f"{head}\n{_marker(name, first, last, units)}\n{tail}", head, tail)


def cut_fitted(units: str, name: str, cap: int) -> Cut:
    """2026.9: three parts from the start to one from the end, with the marker inside the cap."""
    if name.lower() == "agents.md":
        return _cut_with_digest(units, cap)
    roomy = cap - len(_marker(name, 0, 0, units)) >= 18
    joint = "\n" if roomy else ""

    def marker(first: int, last: int) -> str:
        if roomy:
            return _marker(name, first, last, units)
        return f"[…truncated {first}+{last}/{len(units)}]"

    def room(first: int, last: int) -> int:
        return cap - len(marker(first, last)) - len(joint) * (bool(first) + bool(last))

    # The marker names the sizes, and its own size depends on their digits: three rounds settle it.
    first = last = 0
    for _ in range(3):
        free = max(0, room(first, last))
        first, last = free * 3 // 4, free // 4
    while (first or last) and (excess := first + last - room(first, last)) > 0:
        first, last = (first, max(0, last - excess)) if last else (max(0, first - excess), 0)
    if not first and not last and room(1, 0) >= 1:
        first = 1
    head, tail = whole_head(units, first), whole_tail(units, last)
    text = joint.join(filter(None, [head, marker(first, last), tail]))
    return _cut(units, whole_head(text, cap), head, tail)


@dataclass(frozen=True)
class _Rule:
    text: str
    strong: bool
    whole_lines: tuple[int, ...]


def _rules(units: str) -> list[_Rule]:
    """Headings, list items and lines with rule words, each with the prose line that leads to it."""
    rules = []
    lead: list[tuple[int, str, bool]] = []
    for number, source in enumerate(units.split("\n"), 1):
        line = squeeze(source)
        whole = len(line) <= _DIGEST_LINE_CAP
        if not whole:
            line = f"{whole_head(line, _DIGEST_LINE_CAP - 1)}…"
        if not line or line.startswith(_FENCES):
            lead = []
        elif _DIGESTIBLE.search(line):
            lines = [*lead, (number, line, whole)]
            text = "\n".join(text for _, text, _ in lines)
            numbers = tuple(number for number, _, whole in lines if whole)
            rules.append(_Rule(text, bool(_STRONG_RULE.search(line)), numbers))
            lead = []
        else:
            lead = [(number, line, whole)]
    return rules


def _digest(rules: list[_Rule], budget: int) -> list[_Rule]:
    chosen = []
    free = budget + 1
    for place in sorted(range(len(rules)), key=lambda place: not rules[place].strong):
        if len(rules[place].text) < free:
            chosen.append(place)
            free -= len(rules[place].text) + 1
    return [rules[place] for place in sorted(chosen)]


def _cut_with_digest(units: str, cap: int) -> Cut:
    first, budget, last = int(cap * 0.45), int(cap * 0.35), int(cap * 0.15)
    rules = _rules(units)
    while True:
        chosen = _digest(rules, budget)
        digest = "\n".join(rule.text for rule in chosen)
        omitted = len(rules) - len(chosen) if budget else 0
        head, tail = whole_head(units, first), whole_tail(units, last)
        pieces = [
            head,
            _notice("AGENTS.md"),
            digest and f"[Policy digest from AGENTS.md]\n{digest}",
            f"[...{omitted} more policy lines omitted...]" if omitted else "",
            _tally("AGENTS.md", f"{first}+policy {len(digest)}+{last}", units),
            tail,
        ]
        text = "\n".join(filter(None, pieces))
        excess = len(text) - cap
        if excess > 0 and last:
            last = max(0, last - excess)
        elif excess > 0 and first > 1:
            first = max(1, first - excess)
        elif excess > 0 and budget:
            budget = max(0, budget - excess)
        else:
            rescued = frozenset(number for rule in chosen for number in rule.whole_lines)
            return replace(_cut(units, whole_head(text, cap), head, tail), rescued=rescued)


@dataclass(frozen=True)
class Loss:
    """What the model did not get. Lines count from 1, and ranges hold both ends."""

    ranges: list[tuple[int, int]]
    line_count: int
    # The line of each heading under which something is lost, and of each lost rule.
    headings: list[int]
    rules: list[int]
    # For a line that is cut through: how many code points of its start and its end remain.
    partial: dict[int, tuple[int, int]]
    tokens: int


def find_loss(units: str, cut: Cut) -> Loss:
    ranges: list[tuple[int, int]] = []
    headings: dict[int, None] = {}
    rules, lost, partial = [], [], {}
    heading, fenced, adjoining, end = 0, False, False, -1
    for number, line in enumerate(units.split("\n"), 1):
        start, end = end + 1, end + 1 + len(line)
        fenced ^= line.lstrip().startswith(_FENCES)
        if not fenced and _HEADING.match(line):
            heading = number
        if not line.strip():
            continue
        in_tail = start >= cut.tail.start and end <= cut.tail.stop
        if end <= cut.head or in_tail or number in cut.rescued:
            adjoining = False
            continue
        before = max(0, cut.head - start)
        after = end - cut.tail.start if cut.tail.start < end <= cut.tail.stop else 0
        if before or after:
            kept = whole_head(line, before), whole_tail(line, after)
            partial[number] = (len(from_units(kept[0])), len(from_units(kept[1])))
        lost.append(line[before : len(line) - after])
        ranges.append((ranges.pop()[0] if adjoining else number, number))
        adjoining = True
        if heading:
            headings[heading] = None
        if _STRONG_RULE.search(lost[-1]):
            rules.append(number)
    tokens = count_tokens(from_units("\n".join(lost)))
    return Loss(ranges, len(lost), list(headings), rules, partial, tokens)
