"""Undoes what editing does by accident: lost modes, changed line endings, removed submodules."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from clawline_agent_runner import attributes
from clawline_agent_runner.contents import read_contents, write_contents
from clawline_agent_runner.history import with_entries
from clawline_shared.mirror import EXECUTABLE, PLAIN, SUBMODULE, Difference, Mirror

_FILES = (PLAIN, EXECUTABLE)
_HUNK = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


async def without_accidents(mirror: Mirror, parent: str, tree: str) -> str:
    """A mode or line endings that are all that changes were changed on purpose."""
    changes = await mirror.differences(parent, tree)
    paths = {change.path for change in changes}
    restored, rewritten, edited = {}, [], False
    for change in changes:
        if change.old_mode == SUBMODULE and ".gitmodules" not in paths:
            restored[change.path] = replace(change, mode=SUBMODULE, new=change.old)
        elif change.mode not in _FILES or change.old == change.new:
            edited = True
        elif change.old_mode == EXECUTABLE != change.mode:
            restored[change.path] = replace(change, mode=EXECUTABLE)
            rewritten.append(restored[change.path])
        else:
            rewritten.append(change)
    if not any(path.endswith(attributes.FILE) for path in paths):
        refitted = await _refitted(mirror, tree, rewritten)
        if edited or any(refitted.get(c.path, c).new != c.old for c in rewritten):
            restored |= refitted
    return await with_entries(mirror, tree, list(restored.values())) if restored else tree


async def _refitted(mirror: Mirror, tree: str, changes: list[Difference]) -> dict[str, Difference]:
    """By path, those whose line endings do not fit, each with a new side whose endings do."""
    rules = await attributes.attributes(mirror, tree, [c.path for c in changes], "text", "eol")
    # Git keeps such a file with LF, and would show one with CRLF as modified in every checkout.
    normalised = {path for path, said in rules.items() if said.get("text") != "unset"}
    changes = [c for c in changes if c.old_mode in _FILES or c.path in normalised]
    contents, fitted = await read_contents(mirror, changes), {}
    for change in changes:
        old, new = contents[change.old if change.old_mode in _FILES else None], contents[change.new]
        if not (b"\r" in old or b"\r" in new) or b"\0" in old or b"\0" in new:
            continue
        if change.path in normalised and b"\r\n" not in old:
            content = new.replace(b"\r\n", b"\n")
        else:
            patch = b""
            if 0 < old.count(b"\r\n") < old.count(b"\n"):
                patch = await mirror.git(
                    "diff", "--text", "--ignore-cr-at-eol", "-U0", change.old, change.new
                )
            content = await asyncio.to_thread(_with_endings_of, old, new, patch)
        if content != new:
            fitted[change] = content
    blobs = await write_contents(mirror, list(fitted.values())) if fitted else []
    return {c.path: replace(c, new=blob) for c, blob in zip(fitted, blobs, strict=True)}


def _with_endings_of(old: bytes, new: bytes, patch: bytes) -> bytes:
    """A line that was there keeps its ending, and a new one gets the file's usual ending.

    Only where `old` has both endings is `patch` needed, to tell which lines were there.
    """
    crlf, every = old.count(b"\r\n"), old.count(b"\n")
    if not every or (not crlf and new.count(b"\r\n") < new.count(b"\n")):
        return new
    *lines, rest = new.replace(b"\r\n", b"\n").split(b"\n")
    fitted = [line + b"\r" * (2 * crlf > every) for line in lines]
    if 0 < crlf < every:
        before, hunks = old.split(b"\n"), _HUNK.findall(patch)
        was = _outside([hunk[:2] for hunk in hunks], every)
        now = _outside([hunk[2:] for hunk in hunks], len(lines))
        for there, here in zip(was, now, strict=False):
            fitted[here] = lines[here] + b"\r" * before[there].endswith(b"\r")
    return b"\n".join([*fitted, rest])


def _outside(spans: Iterable[tuple[bytes, bytes]], count: int) -> Iterator[int]:
    """The places of the lines that no hunk touches. A span is its first line and its length."""
    touched = {int(first) - 1 + n for first, length in spans for n in range(int(length or 1))}
    return (place for place in range(count) if place not in touched)
