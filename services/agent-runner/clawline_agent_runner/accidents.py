"""Undoes what editing does by accident: lost modes, changed line endings, removed submodules."""

import asyncio
import difflib
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from clawline_agent_runner.history import Difference, differences, with_entries
from clawline_shared.git import Mirror, decode

SUBMODULE = "160000"
_PLAIN, _EXECUTABLE = "100644", "100755"
_ATTRIBUTES = ".gitattributes"
_MIXED_LINE_LIMIT = 20_000


async def without_accidents(mirror: Mirror, parent: str, tree: str) -> str:
    """A mode or line endings that are all that changes were changed on purpose."""
    changes = await differences(mirror, parent, tree)
    paths = [change.path for change in changes]
    rules = await attributes(mirror, tree, paths, "text", "eol")
    restored, refitted, edited = [], [], False
    for change in changes:
        if change.old_mode == SUBMODULE and ".gitmodules" not in paths:
            restored.append(replace(change, mode=SUBMODULE, new=change.old))
            continue
        if change.mode not in (_PLAIN, _EXECUTABLE) or change.old == change.new:
            edited = True
            continue
        if change.old_mode == _EXECUTABLE != change.mode:
            restored.append(change := replace(change, mode=_EXECUTABLE))
        blob = await _with_fitting_endings(mirror, change, rules.get(change.path, {}))
        edited |= blob != change.old
        if blob != change.new:
            refitted.append(replace(change, new=blob))
    if edited and not any(path.endswith(_ATTRIBUTES) for path in paths):
        restored += refitted
    return await with_entries(mirror, tree, restored) if restored else tree


async def _with_fitting_endings(mirror: Mirror, change: Difference, rules: dict[str, str]) -> str:
    # Git keeps such a file with LF, and would show one with CRLF as modified in every checkout.
    normalised = rules.get("text", "set" if "eol" in rules else "unset") != "unset"
    existed = change.old_mode in (_PLAIN, _EXECUTABLE)
    if not (existed or normalised):
        return change.new
    old = await mirror.git("cat-file", "blob", change.old) if existed else b""
    new = await mirror.git("cat-file", "blob", change.new)
    if b"\0" in old or b"\0" in new:
        return change.new
    if normalised and b"\r\n" not in old:
        fitted = new.replace(b"\r\n", b"\n")
    else:
        fitted = await asyncio.to_thread(with_endings_of, old, new)
    if fitted == new:
        return change.new
    return decode(await mirror.git("hash-object", "-w", "--stdin", stdin=fitted))


def with_endings_of(old: bytes, new: bytes) -> bytes:
    """A line that was there keeps its ending, and a new one gets the file's usual ending."""
    crlf, every = old.count(b"\r\n"), old.count(b"\n")
    if not every or (not crlf and new.count(b"\r\n") < new.count(b"\n")):
        return new
    *lines, rest = new.replace(b"\r\n", b"\n").split(b"\n")
    fitted = [line + b"\r" * (2 * crlf > every) for line in lines]
    if 0 < crlf < every < _MIXED_LINE_LIMIT:
        before = old.split(b"\n")[:-1]
        matcher = difflib.SequenceMatcher(
            None, [line.removesuffix(b"\r") for line in before], lines
        )
        for there, here, size in matcher.get_matching_blocks():
            fitted[here : here + size] = before[there : there + size]
    return b"\n".join([*fitted, rest])


async def attributes(
    mirror: Mirror, tree: str, paths: list[str], *names: str
) -> dict[str, dict[str, str]]:
    """What a tree's `.gitattributes` say of these paths. The mirror itself overrides them all."""
    folders = {
        "/".join([*p.split("/")[:depth], ""]) for p in paths for depth in range(p.count("/") + 1)
    }
    asked = "".join(f"{tree}:{each}{_ATTRIBUTES}\n" for each in folders if "\n" not in each)
    found = await mirror.git("cat-file", "--batch-check=%(objecttype)", stdin=os.fsencode(asked))
    if b"blob" not in found.splitlines():
        return {}
    with tempfile.TemporaryDirectory() as folder:
        plain, env = Mirror(Path(folder)), {"GIT_OBJECT_DIRECTORY": str(mirror.objects)}
        kind = "sha256" if len(tree) == 64 else "sha1"
        await plain.git("init", "--bare", "--template=", f"--object-format={kind}")
        await plain.git("read-tree", tree, env=env)
        listing = await plain.git(
            *("-c", f"core.attributesFile={os.devnull}", "check-attr", "--cached", "--stdin", "-z"),
            *names,
            env=env,
            stdin=os.fsencode("\0".join([*paths, ""])),
        )
    fields = os.fsdecode(listing).split("\0")[:-1]
    rules: dict[str, dict[str, str]] = {}
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if value != "unspecified":
            rules.setdefault(path, {})[name] = value
    return rules
