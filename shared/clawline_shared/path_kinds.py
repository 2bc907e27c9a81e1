"""Which files of a repository are tests, declare dependencies, steer tests, or are built."""

import fnmatch
import re

PROJECT_FILE = "clawline.toml"
_CACHES = """__pycache__/ *.pyc *.egg-info/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/
.coverage .tox/ .venv/ node_modules/"""
# Never committed, whatever the repository's .gitignore says.
CACHES = _CACHES.split()


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())))


_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|specs?|testdata)/")
_TEST_NAME = _names(
    "test_*.py *_test.py tests.py conftest.py *_test.go *.test.* *.spec.* *Test.java *_spec.rb"
)
_DEPENDENCY_FOLDER = re.compile(r"(^|/)requirements/[^/]+\.(txt|in)$")
_DEPENDENCY_NAME = _names(
    """*requirements*.txt *requirements*.in constraints*.txt pyproject.toml setup.py setup.cfg
    uv.lock poetry.lock Pipfile Pipfile.lock package.json package-lock.json pnpm-lock.yaml
    yarn.lock .npmrc go.mod go.sum Cargo.toml Cargo.lock pom.xml build.gradle* Gemfile*"""
)
_RUNNER_NAME = _names(
    f"""{PROJECT_FILE} pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py
    jest.config.* vitest.config.* .mocharc* sitecustomize.py usercustomize.py *.pth"""
)
_RUNNER_SHADOW = re.compile(r"(src/)?(_?pytest|pluggy|unittest)(\.py$|/)")
_CACHE_NAME = _names(
    _CACHES.replace("/", "") + " .*cache .coverage.* .eggs .nox .gradle .next .nyc_output .turbo"
)
_BUILD_FOLDER = _names("build _build dist target out bin obj coverage htmlcov site venv")
_BUILT_NAME = _names(
    "*.so *.pyd *.o *.a *.class *.tsbuildinfo coverage.xml coverage.out lcov.info junit*.xml"
)


def is_test(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path) or _TEST_NAME.match(_name(path)))


def declares_dependencies(path: str, setup_command: str | None) -> bool:
    return bool(
        _DEPENDENCY_NAME.match(_name(path))
        or _DEPENDENCY_FOLDER.search(path)
        or _named_in(path, setup_command or "")
    )


def steers_tests(path: str, test_command: str) -> bool:
    """True of a file that decides how tests are run or reported, whatever changed in it."""
    if _RUNNER_NAME.match(_name(path)) or _RUNNER_SHADOW.match(path):
        return True
    return _named_in(path, test_command) and not _TEST_NAME.match(_name(path))


def without_build_folders(paths: list[str], tracked: list[str]) -> list[str]:
    """Leave out caches too. `build/` is output beside a project's manifest, and else a package."""
    manifests = (path for path in tracked if _DEPENDENCY_NAME.match(_name(path)))
    roots = {"", "docs", *(path.rpartition("/")[0] for path in manifests)}

    def is_output(parts: list[str]) -> bool:
        return any(map(_CACHE_NAME.match, parts)) or any(
            _BUILD_FOLDER.match(part) and "/".join(parts[:depth]) in roots
            for depth, part in enumerate(parts[:-1])
        )

    return [path for path in paths if not is_output(path.split("/"))]


def is_built(path: str) -> bool:
    return bool(_BUILT_NAME.match(_name(path)))


def _named_in(path: str, command: str) -> bool:
    words = {word.removeprefix("./") for word in re.split(r"""[\s;&|()<>="']+""", command)}
    as_module = path.removesuffix(".py").replace("/", ".") if path.endswith(".py") else path
    return bool({path, as_module} & words) or (path.lower() == "makefile" and "make" in words)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
