"""Bounding text, and keeping it inert where it is shown."""

import re

# C0 and C1 controls but tab and newline, and the marks that reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ANSI_SEQUENCE = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")


def printable(text: str) -> str:
    """Drop what a terminal would obey instead of showing."""
    return _CONTROLS.sub("", _ANSI_SEQUENCE.sub("", text))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def abridge(text: str, limit: int) -> str:
    """Keep the start and, since errors come last, more of the end."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out …]\n{text[head - limit :]}"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def listed(items: list[str], limit: int = 10) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def last_lines(text: str, count: int = 15) -> str:
    lines = [line for line in printable(text[-20_000:]).splitlines() if line.strip()]
    return "\n".join(line.rstrip()[:300] for line in lines[-count:]) or "(none)"
