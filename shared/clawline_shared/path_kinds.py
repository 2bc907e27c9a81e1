"""Which files of a repository are tests, declare dependencies, steer tests, or are built."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Callable

PROJECT_FILE = "clawline.toml"
MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml", "pom.xml")
_CACHES = """__pycache__/ *.pyc *.egg-info/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/
.coverage .tox/ .venv/ node_modules/"""
# Never committed, whatever the repository's .gitignore says.
CACHES = _CACHES.split()


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))


_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|specs?|testdata)/")
_TEST_NAME = _names(
    "test_*.py *_test.py tests.py conftest.py *_test.go *.test.* *.spec.* *Test.java *_spec.rb"
    " test.js test.[cm]js test-*.js test-*.[cm]js"
)
_DEPENDENCY_FOLDER = re.compile(
    r"(^|/)(requirements/[^/]+\.(txt|in)|patches/[^/]+\.patch|\.mvn/.+|\.cargo/config(\.toml)?)$"
)
_DEPENDENCY_NAME = _names(
    """*requirements*.txt *requirements*.in constraints*.txt pyproject.toml setup.py setup.cfg
    uv.lock poetry.lock Pipfile Pipfile.lock package.json package-lock.json pnpm-lock.yaml
    yarn.lock .npmrc go.mod go.sum Cargo.toml Cargo.lock pom.xml build.gradle* Gemfile*
    npm-shrinkwrap.json pnpm-workspace.yaml .pnpmfile.cjs go.work uv.toml poetry.toml
    rust-toolchain rust-toolchain.toml"""
)
_RUNNER_NAME = _names(
    f"""{PROJECT_FILE} pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py
    jest.config.* vitest.config.* .mocharc* sitecustomize.py usercustomize.py *.pth"""
)
_LINTER_NAME = _names(
    """ruff.toml .ruff.toml .flake8 .pylintrc mypy.ini .eslintrc* .eslintignore eslint.config.*
    biome.json* .golangci.* clippy.toml .clippy.toml checkstyle*.xml"""
)
_RUNNER_SHADOW = re.compile(r"(src/)?(_?pytest|pluggy|unittest)(\.py$|/)")
_MORE_CACHES = ".*cache .coverage.* .eggs .nox .gradle .next .nyc_output .turbo"
_CACHE_NAME = _names(f"{_CACHES.replace('/', '')} {_MORE_CACHES}")
_BUILD_FOLDER = _names("build _build dist target out bin obj coverage htmlcov site venv")
_BUILT = "*.so *.pyd *.o *.a *.class *.tsbuildinfo coverage.xml coverage.out lcov.info junit*.xml"
_BUILT_NAME = _names(_BUILT)
# Of the build folders, those that seldom hold anything else.
_OUTPUT_FOLDERS = ("build", "_build", "dist", "target", "coverage", "htmlcov", "venv")


def is_test(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path) or _TEST_NAME.match(_name(path)))


def declares_dependencies(path: str, setup_command: str | None, directory: str = "") -> bool:
    return bool(
        _DEPENDENCY_NAME.match(_name(path))
        or _DEPENDENCY_FOLDER.search(path)
        or _named_in(path, setup_command or "", directory)
    )


def steers_tests(path: str, test_command: str, directory: str = "") -> bool:
    """True of a file that decides how tests are run or reported, whatever changed in it."""
    if _RUNNER_NAME.match(_name(path)) or _RUNNER_SHADOW.match(path.removeprefix(f"{directory}/")):
        return True
    return _named_in(path, test_command, directory) and not _TEST_NAME.match(_name(path))


def steers_checks(path: str, commands: list[str], directory: str) -> bool:
    """True of a linter's settings, and of a script that is itself a check."""
    programs = [re.match(r"\s*(?:(?:ba)?sh |python3? |node )?\s*\S*", each) for each in commands]
    named = any(each and _named_in(path, each[0], directory) for each in programs)
    return named or bool(commands and _LINTER_NAME.match(_name(path)))


def output_patterns(tracked: list[str], exists: Callable[[str], bool]) -> list[str]:
    """Ignore rules for caches and build output that the project's own may lack.

    Git tries each rule on each folder, so there is none for a folder that does not exist.
    """
    folders = {path.rpartition("/")[0] + "/" for path in tracked}
    outputs = [
        posixpath.join(root, name, "") for root in _roots(tracked) for name in _OUTPUT_FOLDERS
    ]
    used = {out for folder in folders for out in _parents(folder)}
    new = (each for each in outputs if each not in used and exists(each))
    rules = [re.sub(r"[][*?\\]", r"\\\g<0>", f"/{each}") for each in new]
    built = [*_BUILT.split(), "!**/fixtures/**", "!**/testdata/**", "!**/resources/**"]
    return [*built, *_MORE_CACHES.split(), *rules]


def _parents(folder: str) -> list[str]:
    return [folder[: slash.end()] for slash in re.finditer("/", folder)]


def _roots(tracked: list[str]) -> set[str]:
    manifests = (path for path in tracked if _DEPENDENCY_NAME.match(_name(path)))
    return {"", "docs", *(path.rpartition("/")[0] for path in manifests)}


def without_build_folders(paths: list[str], tracked: list[str]) -> list[str]:
    """Leave out caches too. `build/` is output beside a project's manifest, and else a package."""
    roots = _roots(tracked)

    def is_output(parts: list[str]) -> bool:
        return any(map(_CACHE_NAME.match, parts)) or any(
            _BUILD_FOLDER.match(part) and "/".join(parts[:depth]) in roots
            for depth, part in enumerate(parts[:-1])
        )

    return [path for path in paths if not is_output(path.split("/"))]


def is_built(path: str) -> bool:
    return bool(_BUILT_NAME.match(_name(path)))


def _named_in(path: str, command: str, directory: str) -> bool:
    named, make_folder = _paths_in(command, directory)
    folder, _, name = path.rpartition("/")
    return path in named or (folder == make_folder and name.lower() == "makefile")


@functools.lru_cache
def _paths_in(command: str, directory: str) -> tuple[set[str], str | None]:
    """What its words may name, as files or as Python modules, and where it runs make."""
    words = set(re.split(r"""[\s;&|()<>="']+""", command))
    modules = {f"{word.replace('.', '/')}.py" for word in words if "/" not in word}
    paths = {posixpath.normpath(posixpath.join(directory, each)) for each in words | modules}
    return paths, directory if "make" in words else None


def _name(path: str) -> str:
    return path.rpartition("/")[2]
