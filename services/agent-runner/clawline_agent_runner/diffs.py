"""The facts of a diff, on which the orchestrator's gates decide."""

import asyncio
import io
import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from clawline_agent_runner.accidents import attributes
from clawline_shared import path_kinds
from clawline_shared.contracts.evidence import (
    LIST_LIMIT,
    DiffFacts,
    FileChange,
    Project,
    bounded,
    label,
)
from clawline_shared.errors import ClawlineError
from clawline_shared.git import Mirror, decode
from clawline_shared.redaction import find_secrets

MAX_CHANGE_BYTES = 256 * 1024 * 1024

_LFS_POINTER = re.compile(r"version \S+/spec/v1\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\nsize \d+\n?")
_PYTEST_HOOK = re.compile(r"def pytest_|pytest_plugins|collect_ignore")
_PYTEST_SECTION = re.compile(r"^\[tool:pytest\]$(?:\n(?!\[).*)*+", re.MULTILINE)


@dataclass(frozen=True)
class _Change:
    """`old` and `new` are blob ids. None means no file, or a submodule."""

    file: FileChange
    old: str | None
    new: str | None

    @property
    def label(self) -> str:
        return label(self.file.path, self.new)


async def diff_facts(mirror: Mirror, old: str, new: str, project: Project) -> DiffFacts:
    listing = await mirror.git("diff-tree", "-r", "-z", "--raw", "--numstat", old, new)
    changes = _parse(decode(listing))
    blobs = {blob for change in changes for blob in (change.old, change.new) if blob}
    texts = await _read(mirror, list(blobs))
    facts = await asyncio.to_thread(_judge, changes, texts, project)
    # Files that hold content of their own, and did not before.
    filled = [c.file.path for c in changes if _is_content(texts[c.new]) > _is_content(texts[c.old])]
    rules = await attributes(mirror, new, filled, "filter") if filled else {}
    return facts.but(lfs=bounded([path for path in rules if rules[path]["filter"] == "lfs"]))


def _is_content(text: str) -> bool:
    return bool(text) and not _LFS_POINTER.fullmatch(text)


def _parse(listing: str) -> list[_Change]:
    """Two fields for each file in the raw format come first, then one for each with its counts."""
    fields = listing.split("\0")[:-1]
    count = len(fields) // 3
    changes = []
    for raw, counts in zip(fields[: 2 * count : 2], fields[2 * count :], strict=True):
        old_mode, new_mode, old, new, _ = raw[1:].split()
        added, removed, path = counts.split("\t", 2)
        file = FileChange(path=path, added=_number(added), removed=_number(removed))
        changes.append(_Change(file, _blob(old_mode, old), _blob(new_mode, new)))
    return changes


def _number(count: str) -> int:
    return 0 if count == "-" else int(count)


def _blob(mode: str, name: str) -> str | None:
    return None if mode in ("000000", "160000") else name


async def _read(mirror: Mirror, blobs: list[str]) -> dict[str | None, str]:
    names = "".join(f"{blob}\n" for blob in blobs).encode()
    sizes = await mirror.git("cat-file", "--batch-check=%(objectsize)", stdin=names)
    if sum(map(int, sizes.split())) > MAX_CHANGE_BYTES:
        raise ClawlineError(
            "CHANGE_TOO_LARGE", f"The changed files are over {MAX_CHANGE_BYTES:,} bytes together."
        )
    stream = io.BytesIO(await mirror.git("cat-file", "--batch=%(objectsize)", stdin=names))
    texts: dict[str | None, str] = {None: ""}
    for blob in blobs:
        texts[blob] = decode(stream.read(int(stream.readline()) + 1))
    return texts


def _judge(changes: list[_Change], texts: dict[str | None, str], project: Project) -> DiffFacts:
    files = [change.file for change in changes]
    protected = GitIgnoreSpec.from_lines(project.protected)
    return DiffFacts(
        files=files[:LIST_LIMIT],
        file_count=len(files),
        added=sum(file.added for file in files),
        removed=sum(file.removed for file in files),
        only_tests=all(path_kinds.is_test(file.path) for file in files),
        protected=bounded([file.path for file in files if protected.match_file(file.path)]),
        secrets=bounded(_new_secrets(changes, texts, project)),
        dependencies=bounded(
            [
                c.label
                for c in changes
                if path_kinds.declares_dependencies(c.file.path, project.setup, project.directory)
            ]
        ),
        test_setup=bounded(
            [c.label for c in changes if _steers(c.file.path, texts[c.old], texts[c.new], project)]
        ),
    )


def _new_secrets(
    changes: list[_Change], texts: dict[str | None, str], project: Project
) -> list[str]:
    """A secret that only moved is not new. The place is named, never the secret."""
    exempt = GitIgnoreSpec.from_lines(project.secret_fixtures)
    places = []
    known: set[str] | None = None
    for change in changes:
        text = texts[change.new]
        found = [] if exempt.match_file(change.file.path) else find_secrets(text)
        if found and known is None:
            known = {match[0] for each in changes for _, match in find_secrets(texts[each.old])}
        for kind, match in [each for each in found if each[1][0] not in (known or ())][:5]:
            line = text.count("\n", 0, match.start()) + 1
            places.append(f"{change.file.path}:{line} ({kind})")
    return places


def _steers(path: str, old: str, new: str, project: Project) -> bool:
    """Does this change alter how tests are collected, run or reported?"""
    if path_kinds.steers_tests(path, project.test, project.directory):
        return True
    if path_kinds.steers_checks(path, list(project.checks.values()), project.directory):
        return True
    name = PurePosixPath(path).name
    try:
        return _runner_settings(name, old) != _runner_settings(name, new)
    except (ValueError, AttributeError, RecursionError):
        return True


def _runner_settings(name: str, text: str) -> object:
    """The test runner's part of a file that has other uses too."""
    match name:
        case "conftest.py":
            return text if _PYTEST_HOOK.search(text) else None
        case "pyproject.toml":
            return tomllib.loads(text).get("tool", {}).get("pytest")
        case "setup.cfg":
            return [section.strip() for section in _PYTEST_SECTION.findall(text.replace("\r", ""))]
        case "package.json":
            package = json.loads(text or "{}")
            return [package.get(key) for key in ("scripts", "jest", "mocha")]
    return None
