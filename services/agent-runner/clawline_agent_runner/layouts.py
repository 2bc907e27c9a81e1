"""Recognises how a project is set up and tested from its files. None of them is run to tell."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from clawline_agent_runner import python_setup
from clawline_shared.contracts.evidence import Toolchain
from clawline_shared.errors import ClawlineError
from clawline_shared.mirror import Mirror
from clawline_shared.path_kinds import is_test
from clawline_shared.project_file import BAD_PROJECT_FILE

PYTHON_TOOL = re.compile(r"\b(pip3?|python3?|pytest|uv|poetry)\b")
_READ = (*python_setup.MANIFESTS, "package.json", "pnpm-lock.yaml")
_PNPM_OF_LOCK = {"5": "7", "6": "8"}
_MAVEN = "mvn --batch-mode --no-transfer-progress -Dmaven.test.failure.ignore=true"
# Maven fetches a test framework's provider only when it has tests to run. What it notes of each
# file's origin would hide the file from a later run, which lacks the registry's settings.
_MAVEN_SETUP = f'{_MAVEN} test && find "$CLAWLINE_DEPS" -name _remote.repositories -delete'


@dataclass(frozen=True)
class Layout:
    toolchain: Toolchain
    setup: str | None
    # None if the project has dependencies, and no sign of tests.
    test: str | None
    junit: str | None = None


@dataclass(frozen=True)
class Tree:
    """A commit's files, as seen from the project's directory."""

    directory: str
    everything: set[str]
    paths: set[str]
    contents: dict[str, bytes]

    def above(self, *names: str) -> str | None:
        """The nearest folder, from the directory up, that holds one of these: a workspace."""
        return next(
            (
                folder
                for folder in _upwards(self.directory)
                if any(posixpath.join(folder, name) in self.everything for name in names)
            ),
            None,
        )

    def read(self, name: str, folder: str | None = None) -> bytes:
        place = self.directory if folder is None else folder
        return self.contents.get(posixpath.join(place, name), b"")


def _upwards(directory: str) -> list[str]:
    parts = directory.split("/") if directory else []
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


async def read_tree(mirror: Mirror, commit: str, directory: str) -> Tree:
    everything = set(await mirror.paths(commit))
    prefix = posixpath.join(directory, "")
    wanted = {posixpath.join(folder, name) for folder in _upwards(directory) for name in _READ}
    return Tree(
        directory,
        everything,
        {path.removeprefix(prefix) for path in everything if path.startswith(prefix)},
        {path: await mirror.read(commit, path) or b"" for path in wanted & everything},
    )


def recognise(tree: Tree, test: str | None, *, checks: bool) -> Layout | None:
    """A given test command picks among the layouts of a project that has several."""
    if test:
        for tools, layout_of in _BY_TOOL.items():
            if re.search(rf"\b({tools})\b", test) and (layout := layout_of(tree)):
                return layout
        if PYTHON_TOOL.search(test):
            return (
                _python(tree, checks)
                if "pytest" in test or python_setup.is_packaged(tree.paths)
                else None
            )
    if layout := _go(tree) or _rust(tree) or _maven(tree):
        return layout
    packaged = python_setup.is_packaged(tree.paths)
    python_tests = any(path.endswith(".py") and is_test(path) for path in tree.paths)
    if packaged and python_tests:
        return _python(tree, checks)
    node = _node(tree)
    if (node and node.test) or not (packaged or (python_tests and not test)):
        return node
    return _python(tree, checks)


def _python(tree: Tree, checks: bool) -> Layout:
    manifests = {name: tree.read(name) for name in python_setup.MANIFESTS if name in tree.paths}
    lock = "poetry.lock" if "poetry.lock" in tree.paths else None
    if "pyproject.toml" in tree.paths and tree.above("uv.lock") in (tree.directory, _uv_root(tree)):
        lock = "uv.lock"
    setup = python_setup.python_setup(tree.paths, manifests, lock, checks=checks)
    return Layout("python", setup, "python -m pytest")


def _uv_root(tree: Tree) -> str:
    folders = _upwards(tree.directory)
    roots = (each for each in folders if b"tool.uv.workspace" in tree.read("pyproject.toml", each))
    return next(roots, tree.directory)


def _node(tree: Tree) -> Layout | None:
    if "package.json" not in tree.paths:
        return None
    workspaces = (
        folder
        for folder in _upwards(tree.directory)
        if "workspaces" in _package(tree, folder) or tree.above("pnpm-workspace.yaml") == folder
    )
    locks = ("pnpm-lock.yaml", "package-lock.json", "npm-shrinkwrap.json")
    root = tree.directory if tree.paths & {*locks} else next(workspaces, tree.directory)
    package, top = _package(tree, tree.directory), _package(tree, root)
    manager, _, version = str(top.get("packageManager", "")).partition("+")[0].partition("@")
    if manager == "pnpm" or root in (tree.above(locks[0]), tree.above("pnpm-workspace.yaml")):
        lock = re.search(rb"lockfileVersion: '?(\d+)", tree.read(locks[0], root))
        if manager != "pnpm" or not version:
            version = _PNPM_OF_LOCK.get(lock[1].decode() if lock else "", "10")
        tool = f'npm install --global --prefix "$CLAWLINE_DEPS" {shlex.quote(f"pnpm@{version}")}'
        setup = f"{tool} && pnpm install" + " --frozen-lockfile" * bool(lock)
        test, every = "pnpm test", "pnpm --recursive --no-bail test"
    else:
        locked = tree.above(*locks) == root
        setup = f"npm {'ci' if locked else 'install --no-package-lock'} --no-audit --no-fund"
        test, every = "npm test", "npm test --workspaces --if-present"
    if root != tree.directory:
        setup = f"cd {posixpath.relpath(f'/{root}', f'/{tree.directory}')} && {setup}"
    scripts = package.get("scripts")
    script = str(scripts.get("test", "")) if isinstance(scripts, dict) else ""
    if script and "no test specified" not in script:
        return Layout("node", setup, test)
    if "workspaces" in package or "pnpm-workspace.yaml" in tree.paths:
        return Layout("node", setup, every)
    has_tests = any(re.search(r"\.[cm]?js$", path) and is_test(path) for path in tree.paths)
    return Layout("node", setup, "node --test" if has_tests else None)


def _package(tree: Tree, folder: str) -> dict[str, object]:
    try:
        return {**json.loads(tree.read("package.json", folder) or "{}")}
    except (ValueError, TypeError, RecursionError) as error:
        name = posixpath.join(folder, "package.json")
        raise ClawlineError(
            BAD_PROJECT_FILE, f"{name} is not valid: {error}. Correct it, and commit."
        ) from None


def _go(tree: Tree) -> Layout | None:
    setup = None if "vendor/modules.txt" in tree.paths else "go mod download"
    return Layout("go", setup, "go test -v ./...") if "go.mod" in tree.paths else None


def _rust(tree: Tree) -> Layout | None:
    # A member of a workspace is tested alone.
    whole = " --workspace" * (tree.above("Cargo.lock") in (None, tree.directory))
    layout = Layout("rust", "cargo fetch", f"cargo test{whole} --no-fail-fast")
    return layout if "Cargo.toml" in tree.paths else None


def _maven(tree: Tree) -> Layout | None:
    reports = "**/target/surefire-reports/TEST-*.xml"
    layout = Layout("maven", _MAVEN_SETUP, f"{_MAVEN} --offline test", reports)
    return layout if "pom.xml" in tree.paths else None


_BY_TOOL: dict[str, Callable[[Tree], Layout | None]] = {
    "npm|pnpm|npx|node|yarn": _node,
    "go|gotestsum": _go,
    "cargo": _rust,
    "mvnw?": _maven,
}
