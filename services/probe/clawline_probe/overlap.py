"""Text that is paid for twice: lines repeated across files, and skills that read alike."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from clawline_probe.findings import Finding
from clawline_probe.harness import ListedSkill
from clawline_probe.project_context import ContextFile
from clawline_probe.tokens import count_tokens

_LEAST_TOKENS = 8
_LEAST_CHARS = 12
_MARKUP = re.compile(r"^(?:[-*+>#\s]|\d+[.)])+")
# A word, or in scripts that use no spaces, each pair of characters.
_TERM = re.compile(r"(?=([\u3040-\u30ff\u3400-\u9fff]{2}))|([^\W\u3040-\u30ff\u3400-\u9fff]+)")
_ALIKE = 0.8
_MOST_COMPARED = 1_000


def repeated_lines(files: Sequence[ContextFile]) -> Iterator[Finding]:
    """One finding for each pair of files, at the first line that the later one repeats."""
    first_seen: dict[str, tuple[ContextFile, int]] = {}
    repeats: dict[tuple[int, str], list[tuple[int, int, int]]] = defaultdict(list)
    for place, file in enumerate(files):
        for number, line in _delivered_lines(file):
            key = " ".join(_MARKUP.sub("", line).casefold().split())
            if len(key) < _LEAST_CHARS or not any(char.isalpha() for char in key):
                continue
            original, there = first_seen.setdefault(key, (file, number))
            if original is not file and (tokens := count_tokens(line)) >= _LEAST_TOKENS:
                repeats[place, original.name].append((number, there, tokens))
    for (place, other), lines in repeats.items():
        file = files[place]
        yield Finding(
            "DUPLICATE_TEXT",
            {"name": file.name, "other": f"{other}:{lines[0][1]}", "count": len(lines)},
            str(file.source.local),
            lines[0][0],
            sum(tokens for *_, tokens in lines),
        )


def _delivered_lines(file: ContextFile) -> Iterator[tuple[int, str]]:
    if file.block and file.source.content and not file.source.from_template:
        ranges = file.loss.ranges if file.loss else []
        lost = {number for first, last in ranges for number in range(first, last + 1)}
        lines = enumerate(file.source.content.split("\n"), 1)
        yield from ((number, line) for number, line in lines if number not in lost)


def similar_skills(listed: Sequence[ListedSkill]) -> Iterator[Finding]:
    """The model picks a skill by its description, so two alike make its choice a guess."""
    earlier: list[tuple[ListedSkill, set[str]]] = []
    for one in sorted(listed[:_MOST_COMPARED], key=lambda one: not one.skill.shipped):
        terms = {pair or word for pair, word in _TERM.findall(one.skill.description.casefold())}
        twins = (other for other, known in earlier if _alike(terms, known))
        if terms and not one.skill.shipped and (twin := next(twins, None)):
            yield Finding(
                "SKILLS_SIMILAR",
                {"name": one.skill.name, "other": twin.skill.name},
                str(one.skill.local) if one.skill.local else None,
                1,
                count_tokens(one.listing.block) if one.listing else None,
            )
        earlier.append((one, terms))


def _alike(one: set[str], other: set[str]) -> bool:
    shared = len(one & other)
    return shared >= _ALIKE * (len(one) + len(other) - shared)
