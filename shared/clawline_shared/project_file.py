"""A repository's settings as people write them: in `clawline.toml`, or in a file outside it."""

import difflib
import re
import tomllib
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from pathspec import GitIgnoreSpec
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
)

from clawline_shared.contracts.core import Record
from clawline_shared.contracts.evidence import Service, VariableName, Variables
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.path_kinds import PROJECT_FILE

BAD_PROJECT_FILE = "BAD_PROJECT_FILE"
_FILE_LIMIT = 100_000


def inside(path: str) -> str:
    """In its plain form. The root is the empty text."""
    parsed = PurePosixPath(path.replace("\\", "/"))
    if parsed.is_absolute() or ".." in parsed.parts:
        raise ValueError("give a path inside the repository")
    return "/".join(parsed.parts)


def _patterns(lines: list[str]) -> list[str]:
    GitIgnoreSpec.from_lines(lines)
    return lines


def _not_the_sandboxs(variables: dict[str, str]) -> dict[str, str]:
    for name in variables:
        if name in ("HOME", "PATH") or name.startswith("CLAWLINE_"):
            raise ValueError(f"the sandbox sets {name} itself")
    return variables


def _lower(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


_Patterns = Annotated[list[str], AfterValidator(_patterns)]
_Inside = Annotated[str, AfterValidator(inside)]
_HostName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,62}$")]


class ProjectFile(Record):
    """`clawline.toml`, at the root of a target repository."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    directory: _Inside = Field("", description="The folder of a monorepo in which commands run")
    image: str | None = Field(None, pattern=r"^\S+$", description="The Docker image")
    setup: str | None = Field(None, description="Installs dependencies. Empty means none")
    test: str | None = Field(None, pattern=r"\S", description="The test command")
    junit: _Inside | None = Field(
        None, description="A glob of the JUnit reports that the test command writes"
    )
    lint: str = Field("", description="A further gate: it must exit with 0")
    build: str = Field("", description="Another such gate")
    test_seconds: float | None = Field(
        None, gt=0, le=86_400, description="The deadline of set-up, the tests and each gate"
    )
    memory_gb: float = Field(2, ge=0.05, le=4096, description="The memory limit of a container")
    cpus: float = Field(2, ge=0.01, description="Its CPUs")
    pids: int = Field(256, ge=8, le=2**22, description="Its processes and threads")
    protected: _Patterns = Field([], description="Paths that agents may not change")
    secret_fixtures: _Patterns = Field([], description="Paths that may hold fake credentials")
    variables: Annotated[Variables, AfterValidator(_not_the_sandboxs)] = Field(
        {}, description="For every command. Agents see them"
    )
    services: dict[_HostName, Service] = Field(
        {}, max_length=10, description="Containers beside the tests, by host name"
    )

    @field_validator("services", mode="before")
    @classmethod
    def _in_any_case(cls, services: Any) -> Any:
        if isinstance(services, dict) and all(isinstance(s, dict) for s in services.values()):
            return {name: _lower(service) for name, service in _lower(services).items()}
        return services


class OutsideFile(ProjectFile):
    """A file in `repos/` of the home. Only such a file can ask for the user's credentials."""

    path: str = Field(description="The repository")
    setup_variables: list[VariableName] = Field(
        [], description="Names of variables, in the environment or .env, that only set-up gets"
    )


AFile = TypeVar("AFile", bound=ProjectFile)


def read_table(raw: bytes, name: object) -> dict[str, Any]:
    try:
        if len(raw) > _FILE_LIMIT:
            raise ValueError(f"it is over the limit of {_FILE_LIMIT:,} bytes")
        text = raw.decode("utf-8-sig")
        # Text that is copied from a web page has them, and a shell takes them as part of a word.
        if found := re.search("^[^#\n\xa0]*+\xa0", text, re.MULTILINE):
            line = text.count("\n", 0, found.end()) + 1
            raise ValueError(f"line {line} has a no-break space. Type a plain one, or \\u00A0")
        return _lower(tomllib.loads(text))
    except UnicodeDecodeError:
        raise refusal(name, "it is not UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise refusal(name, f"{error}.") from None


def validate(model: type[AFile], table: dict[str, Any], name: object) -> AFile:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        first, cause = error.errors()[0], explain(error)
        if first["type"] == "extra_forbidden":
            keys = list((model if len(first["loc"]) == 1 else Service).model_fields)
            nearest = difflib.get_close_matches(str(first["loc"][-1]), keys, n=1)
            cause += f" Is it {nearest[0]}?" if nearest else f" The keys are {', '.join(keys)}."
            if first["loc"] == ("setup_variables",):
                cause = "setup_variables belongs in the file that `clawline repo add` makes."
        raise refusal(name, cause) from None


def parse_project_file(raw: bytes) -> ProjectFile:
    return validate(ProjectFile, read_table(raw, PROJECT_FILE), PROJECT_FILE)


def refusal(name: object, cause: str) -> ClawlineError:
    commit = ", and commit" * (name == PROJECT_FILE)
    return ClawlineError(BAD_PROJECT_FILE, f"{name}: {cause} Correct it{commit}.")
