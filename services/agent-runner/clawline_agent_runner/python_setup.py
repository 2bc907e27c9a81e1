"""The command that installs what a Python project's tests need. No file of it is run to tell."""

import ast
import configparser
import contextlib
import re
import shlex
import tomllib
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

from clawline_shared.errors import ClawlineError

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini")

_REQUIREMENTS = re.compile(
    r"((dev|tests?)[-_])?requirements([-_/](base|dev|tests?|testing))?\.txt|tests?/requirements\.txt"
)
_NAME_AND_EXTRAS = re.compile(r"\s*([\w.-]*)\s*(?:\[([^\]]*)\])?")

Table = dict[str, Any]
# Picks among the names of extras or groups.
Choose = Callable[[Collection[str]], list[str]]


def is_packaged(paths: set[str]) -> bool:
    return bool(paths & {"pyproject.toml", "setup.py"}) or any(map(_REQUIREMENTS.fullmatch, paths))


def python_setup(
    paths: set[str], manifests: dict[str, bytes], lock: str | None = None, *, checks: bool = False
) -> str:
    choose = _for_checks_too if checks else _for_tests
    try:
        table = tomllib.loads(manifests.get("pyproject.toml", b"").decode("utf-8-sig"))
        return (
            _from_lock(lock, table, choose) if lock else _command(paths, table, manifests, choose)
        )
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ClawlineError(
            "BAD_PROJECT_FILE",
            f"pyproject.toml is not valid: {error}. Correct it, and commit.",
        ) from None


def _from_lock(lock: str, table: Table, choose: Choose) -> str:
    """The locked versions. A lock names its registry, so a package source needs pip to fetch."""
    tools, groups = table.get("tool", {}), table.get("dependency-groups", {})
    poetry = tools.get("poetry", {})
    optional = {
        *table.get("project", {}).get("optional-dependencies", {}),
        *poetry.get("extras", {}),
    }
    extras = choose(optional)
    if lock == "uv.lock":
        chosen = [f"--extra={name}" for name in extras]
        chosen += [f"--group={name}" for name in choose(groups)]
        tool, wanted = "uv", ["uv"]
        install = ["uv", "sync", "--frozen", "--inexact", *chosen]
        export = ["uv", "export", "--quiet", "--frozen", "--no-hashes", *chosen]
        own = ""
    else:
        chosen = [f"--extras={name}" for name in extras]
        named = choose({*groups, *poetry.get("group", {})})
        chosen += [f"--with={name}" for name in named or ["dev"] * ("dev-dependencies" in poetry)]
        tool, wanted = "poetry", ["poetry", "poetry-plugin-export"]
        install = ["poetry", "install", "--no-interaction", *chosen]
        export = ["poetry", "export", "--without-hashes", "--without-urls", *chosen]
        own = "" if poetry.get("package-mode") is False else " -e ."
    home = '"$CLAWLINE_DEPS"'
    return "\n".join(
        [
            f"python3 -m venv {home}/{tool}; {home}/{tool}/bin/{_pip(wanted)}",
            f"mkdir -p {home}/bin; ln -s ../{tool}/bin/{tool} {home}/bin",
            f'if [ -z "$PIP_INDEX_URL$PIP_NO_INDEX" ]; then {shlex.join(install)}',
            f"else {shlex.join(export)} -o /tmp/locked.txt",
            f"{_pip(['-r', '/tmp/locked.txt'])}{own}; fi",
            _pip(["pytest"]),
        ]
    )


def _command(paths: set[str], table: Table, manifests: dict[str, bytes], choose: Choose) -> str:
    project, tools = table.get("project", {}), table.get("tool", {})
    poetry, groups = tools.get("poetry", {}), table.get("dependency-groups", {})
    wanted = ["pytest"]
    for path in sorted(filter(_REQUIREMENTS.fullmatch, paths)):
        wanted += ["-r", path]
    groups = {"dev": tools.get("uv", {}).get("dev-dependencies", []), **groups}
    wanted += _expand(groups, choose(groups))
    poetry_groups = {
        name: each.get("dependencies", {}) for name, each in poetry.get("group", {}).items()
    }
    poetry_groups.setdefault("dev", poetry.get("dev-dependencies", {}))
    for name in choose(poetry_groups):
        wanted += _from_poetry(poetry_groups[name])

    optional = project.get("optional-dependencies", {})
    extras = choose({*optional, *poetry.get("extras", {}), *_setuptools_extras(manifests)})
    if not extras and wanted in (["pytest"], ["pytest", "-r", "requirements.txt"]):
        wanted += _from_tox(manifests.get("tox.ini", b""), paths)
    # Editable, so that the cache points at the commit under test and holds no copy of it.
    package = _pip([*wanted, "-e", f".[{','.join(extras)}]" if extras else "."])
    is_app = poetry.get("package-mode") is False or tools.get("uv", {}).get("package") is False
    if not is_app and ("setup.py" in paths or "build-system" in table):
        return package
    own = {**optional, "": project.get("dependencies", [])}
    app = _pip(
        [
            *wanted,
            *_expand(own, ["", *extras], project.get("name", "")),
            *_from_poetry(poetry.get("dependencies", {})),
        ]
    )
    # With no build system it may be a package or an app, and only a build can tell.
    return f"{package} || {app}" if project and not is_app else app


def _pip(arguments: list[str]) -> str:
    return f"pip install --quiet {shlex.join(arguments)}"


def _for_tests(names: Collection[str]) -> list[str]:
    """`dev` often holds much else, so it serves only where nothing is named for tests."""
    named = [name for name in ("test", "tests", "testing") if name in names]
    return named or ["dev"] * ("dev" in names)


def _for_checks_too(names: Collection[str]) -> list[str]:
    linting = [name for name in ("lint", "typing") if name in names] or ["dev"] * ("dev" in names)
    return list(dict.fromkeys([*_for_tests(names), *linting]))


def _expand(groups: Table, names: list[str], project: str = "") -> Iterator[str]:
    """Follow `include-group`, and extras that name the project itself, which no index has."""
    by_name = {_normal(name): entries for name, entries in groups.items()}
    waiting = list(names)
    while waiting:
        for entry in by_name.pop(_normal(waiting.pop(0)), []):
            if isinstance(entry, dict):
                waiting.append(entry.get("include-group", ""))
            elif (found := _NAME_AND_EXTRAS.match(entry)) and _normal(found[1]) == _normal(project):
                waiting += (found[2] or "").split(",")
            else:
                yield entry


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def _from_tox(raw: bytes, paths: set[str]) -> Iterator[str]:
    """The `deps` that every environment has. One with a factor or a substitution is tox's own."""
    config = configparser.RawConfigParser(strict=False, inline_comment_prefixes=["#"])
    with contextlib.suppress(configparser.Error, ValueError):
        config.read_string(raw.decode("utf-8-sig"))
    for line in config.get("testenv", "deps", fallback="").splitlines():
        file = re.fullmatch(r"-r\s*(?:\{tox_?\w+\}/)?(\S+)", line)
        if file and file[1] in paths:
            yield from ("-r", file[1])
        elif re.fullmatch(r"\w[^:{]*", line):
            yield line


def _from_poetry(dependencies: Table) -> Iterator[str]:
    for name, given in dependencies.items():
        # Several constraints, each for another platform, are left to pip's choice.
        spec = {"version": given} if isinstance(given, str) else given
        spec = spec if isinstance(spec, dict) else {}
        if name == "python" or spec.get("optional"):
            continue
        if "path" in spec:
            yield f"./{spec['path']}"
            continue
        extras = f"[{','.join(spec['extras'])}]" if spec.get("extras") else ""
        version = _poetry_version(spec.get("version", "*"))
        if "git" in spec:
            revision = spec.get("rev") or spec.get("tag") or spec.get("branch")
            version = f" @ git+{spec['git']}" + (f"@{revision}" if revision else "")
        elif "url" in spec:
            version = f" @ {spec['url']}"
        yield name + extras + version + (f" ; {spec['markers']}" if "markers" in spec else "")


def _poetry_version(constraint: str) -> str:
    """Poetry's `^`, `~` and bare versions as pip reads them. Of alternatives, the last."""
    clauses = []
    for sign, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", constraint.split("|")[-1]):
        numbers = [int(each) for each in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
        if sign in ("^", "~"):
            first_nonzero = next((at for at, number in enumerate(numbers) if number), 9)
            place = min(first_nonzero if sign == "^" else 1, len(numbers) - 1)
            limit = ".".join(map(str, [*numbers[:place], numbers[place] + 1]))
            clauses += [f">={version}", f"<{limit}"]
        else:
            clauses.append(("==" if sign in ("", "=") else sign) + version)
    return ",".join(clauses)


def _setuptools_extras(manifests: dict[str, bytes]) -> set[str]:
    """Names that may be extras. pip passes over one that is not, and reports a broken file."""
    config = configparser.RawConfigParser(strict=False)
    script = manifests.get("setup.py", b"")
    try:
        config.read_string(manifests.get("setup.cfg", b"").decode("utf-8-sig"))
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(script if b"extras_require" in script else b"")
    except (configparser.Error, SyntaxError, ValueError):
        return set()
    names = set(dict(config).get("options.extras_require", ()))
    for node in ast.walk(tree):
        match node:
            case ast.Dict(keys=keys):
                names |= {str(key.value) for key in keys if isinstance(key, ast.Constant)}
            case ast.keyword(arg=str(name)) | ast.Subscript(slice=ast.Constant(value=str(name))):
                names.add(name)
    return names
