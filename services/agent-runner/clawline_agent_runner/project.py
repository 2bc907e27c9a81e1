"""How a repository is set up and tested: from `clawline.toml`, or else from its layout."""

import re
import tomllib
from pathlib import PurePosixPath
from typing import Annotated

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from clawline_agent_runner.python_setup import MANIFESTS, is_packaged, python_setup
from clawline_shared.contracts.core import Record
from clawline_shared.contracts.evidence import Project
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.git import Mirror
from clawline_shared.path_kinds import PROJECT_FILE, is_test

_FILE_LIMIT = 100_000
_PYTHON_TOOL = re.compile(r"\b(pip3?|python3?|pytest|uv|poetry)\b")


def _inside(path: str) -> str:
    parsed = PurePosixPath(path)
    if parsed.is_absolute() or ".." in parsed.parts or not parsed.parts:
        raise ValueError("give a path inside the repository")
    return path


def _patterns(lines: list[str]) -> list[str]:
    GitIgnoreSpec.from_lines(lines)
    return lines


_Patterns = Annotated[list[str], AfterValidator(_patterns)]


class ProjectFile(Record):
    """`clawline.toml`, at the root of a target repository."""

    model_config = ConfigDict(extra="forbid")

    test: str | None = Field(None, pattern=r"\S", description="The test command")
    setup: str | None = Field(None, description="Installs dependencies. Empty means none")
    image: str | None = Field(None, description="The Docker image")
    junit: Annotated[str, AfterValidator(_inside)] | None = Field(
        None, description="A glob of the JUnit reports that the test command writes"
    )
    protected: _Patterns = Field([], description="Paths that agents may not change")
    secret_fixtures: _Patterns = Field([], description="Paths that may hold fake credentials")


def parse_project_file(raw: bytes) -> ProjectFile:
    try:
        if len(raw) > _FILE_LIMIT:
            raise ValueError(f"it is over the limit of {_FILE_LIMIT:,} bytes")
        table = tomllib.loads(raw.decode("utf-8-sig"))
        return ProjectFile.model_validate({key.lower(): value for key, value in table.items()})
    except ValidationError as error:
        cause = f"{explain(error)} Its keys are {', '.join(ProjectFile.model_fields)}"
    except UnicodeDecodeError:
        cause = "it is not UTF-8"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise ClawlineError(
        "BAD_PROJECT_FILE", f"{PROJECT_FILE}: {cause}. Correct it, commit, and resume."
    )


async def read_project(mirror: Mirror, commit: str, test_command: str | None) -> Project:
    """Read from the base commit, so that no agent can weaken it."""
    paths = {entry.path for entry in await mirror.entries(commit)}
    name = next((path for path in sorted(paths) if path.lower() == PROJECT_FILE), PROJECT_FILE)
    given = parse_project_file(await mirror.read(commit, name) or b"")
    has_python_tests = any(path.endswith(".py") and is_test(path) for path in paths)

    test = test_command or given.test
    if not test and (is_packaged(paths) or has_python_tests):
        test = "python -m pytest"
    if not test:
        raise ClawlineError(
            "NO_TEST_COMMAND",
            "The repository's layout is not recognised. Resume with --test-command, "
            f"or commit a {PROJECT_FILE} that sets `test`, and resume.",
        )
    project = Project(
        **given.model_dump(exclude={"test", "setup"}), test=test, setup_inferred=given.setup is None
    )
    if given.setup is None:
        return await with_inferred_setup(project, mirror, commit)
    return _with_setup(project, given.setup.strip() or None)


async def with_inferred_setup(project: Project, mirror: Mirror, commit: str) -> Project:
    paths = {entry.path for entry in await mirror.entries(commit)}
    if "pytest" in project.test or (is_packaged(paths) and _PYTHON_TOOL.search(project.test)):
        files = {
            name: await mirror.read(commit, name) or b"" for name in MANIFESTS if name in paths
        }
        return _with_setup(project, python_setup(paths, files))
    return _with_setup(project, None)


def _with_setup(project: Project, setup: str | None) -> Project:
    return project.but(setup=setup, python=bool(_PYTHON_TOOL.search(f"{setup} {project.test}")))
