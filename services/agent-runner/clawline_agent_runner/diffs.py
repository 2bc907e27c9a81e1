"""The facts of a diff, on which the orchestrator's gates decide."""

import asyncio
import json
import re
import tomllib
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from clawline_agent_runner.attributes import attributes
from clawline_agent_runner.contents import Contents, read_contents
from clawline_shared import path_kinds
from clawline_shared.contracts.evidence import (
    LIST_LIMIT,
    DiffFacts,
    FileChange,
    Project,
    bounded,
    label,
)
from clawline_shared.git import decode
from clawline_shared.mirror import Difference, Mirror, as_text
from clawline_shared.redaction import find_secrets

_LFS_POINTER = re.compile(rb"version \S+/spec/v1\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\nsize \d+\n?")
_PYTEST_HOOK = re.compile(r"def pytest_|pytest_plugins|collect_ignore")
_PYTEST_SECTION = re.compile(r"^\[tool:pytest\]$(?:\n(?!\[).*)*+", re.MULTILINE)


async def diff_facts(mirror: Mirror, old: str, new: str, project: Project) -> DiffFacts:
    changes = await mirror.differences(old, new)
    contents = await read_contents(mirror, changes)
    counts = await mirror.git("diff-tree", "-r", "-z", "--numstat", old, new)
    facts = await asyncio.to_thread(_judge, changes, decode(counts), contents, project)
    # Files that hold content of their own, and did not before.
    filled = [
        change.path
        for change in changes
        if _is_content(contents[change.new_blob]) > _is_content(contents[change.old_blob])
    ]
    rules = await attributes(mirror, new, filled, "filter")
    lfs = [as_text(path) for path in rules if rules[path]["filter"] == "lfs"]
    return facts.but(lfs=bounded(lfs))


def _is_content(content: bytes) -> bool:
    return bool(content) and not _LFS_POINTER.fullmatch(content)


def _file_change(row: str) -> FileChange:
    """Git counts no lines of a binary file."""
    *counts, path = row.split("\t", 2)
    added, removed = (0 if count == "-" else int(count) for count in counts)
    return FileChange(path=path, added=added, removed=removed)


def _judge(
    changes: list[Difference], counts: str, contents: Contents, project: Project
) -> DiffFacts:
    files = [_file_change(row) for row in counts.split("\0")[:-1]]
    protected = GitIgnoreSpec.from_lines(project.protected)

    def labels(of: Iterable[Difference]) -> list[str]:
        return bounded([label(as_text(change.path), change.new_blob) for change in of])

    return DiffFacts(
        files=files[:LIST_LIMIT],
        file_count=len(files),
        added=sum(file.added for file in files),
        removed=sum(file.removed for file in files),
        only_tests=all(path_kinds.is_test(file.path) for file in files),
        protected=bounded([file.path for file in files if protected.match_file(file.path)]),
        secrets=bounded(_new_secrets(changes, contents, project)),
        dependencies=labels(
            change
            for change in changes
            if path_kinds.declares_dependencies(change.path, project.setup, project.directory)
        ),
        test_setup=labels(
            c
            for c in changes
            if _steers(c.path, contents[c.old_blob], contents[c.new_blob], project)
        ),
    )


def _new_secrets(changes: list[Difference], contents: Contents, project: Project) -> list[str]:
    """A secret that only moved is not new. The place is named, never the secret."""
    exempt = GitIgnoreSpec.from_lines(project.secret_fixtures)
    places = []
    known: set[str] | None = None
    for change in changes:
        text = decode(contents[change.new_blob])
        found = [] if exempt.match_file(change.path) else find_secrets(text)
        if found and known is None:
            before = (decode(contents[each.old_blob]) for each in changes)
            known = {match[0] for each in before for _, match in find_secrets(each)}
        for kind, match in [each for each in found if each[1][0] not in (known or ())][:5]:
            line = text.count("\n", 0, match.start()) + 1
            places.append(f"{as_text(change.path)}:{line} ({kind})")
    return places


def _steers(path: str, old: bytes, new: bytes, project: Project) -> bool:
    """Does this change alter how tests are collected, run or reported?"""
    if path_kinds.steers_tests(path, project.test, project.directory):
        return True
    if path_kinds.steers_checks(path, list(project.checks.values()), project.directory):
        return True
    name = path.rpartition("/")[2]
    try:
        return _runner_settings(name, old) != _runner_settings(name, new)
    except (ValueError, AttributeError, RecursionError):
        return True


def _runner_settings(name: str, content: bytes) -> object:
    """The test runner's part of a file that has other uses too."""
    text = content.decode("utf-8-sig", errors="replace")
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
