"""What the host observed: of a repository, a diff, a sandbox and a test run."""

import hashlib
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints

from clawline_shared.contracts.core import Blob, Commit, Record

LIST_LIMIT = 200
# In an agent's shell, the word that starts a project's services for one command.
WITH_SERVICES = "with_services"


def _as_text(value: object) -> object:
    """People write `PORT = 5432` and `DEBUG = true`."""
    return str(value).lower() if isinstance(value, int | float) else value


VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Variables = dict[
    VariableName, Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]
]


def bounded(items: list[str]) -> list[str]:
    """Cut a list to fit a message. The last item stands for the rest, and changes with it."""
    kept = [item[:300] for item in items[:LIST_LIMIT]]
    if rest := items[LIST_LIMIT:]:
        digest = hashlib.sha256("\0".join(rest).encode()).hexdigest()[:12]
        kept.append(f"{len(rest)} more ({digest})")
    return kept


def label(path: str, blob: str | None) -> str:
    """Names a file and its content, so that an approval covers that content only."""
    return f"{path} ({blob[:12] if blob else 'deleted'})"


Toolchain = Literal["python", "node", "go", "rust", "maven"]


class Service(Record):
    """A container that runs beside the tests."""

    model_config = ConfigDict(extra="forbid")

    image: str = Field(pattern=r"^\S+$")
    variables: Variables = {}
    command: list[str] | None = Field(None, description="Replaces the image's command")
    port: int | None = Field(
        None, ge=1, le=65535, description="It is ready once this listens. Default: an exposed one"
    )
    ready: str | None = Field(None, description="A command in it that must succeed first")


class Limits(Record):
    memory_gb: float = 2
    cpus: float = 2
    pids: int = 256


class Project(Record):
    """How a repository is set up and tested, fixed at its base commit."""

    test: str
    setup: str | None = None
    image: str | None = None
    junit: str | None = None
    protected: list[str] = []
    secret_fixtures: list[str] = []
    python: bool = False
    # Set-up that was inferred is inferred again from dependency files that a person approves.
    setup_inferred: bool = False
    # The tag nearest to the base, from which a build may take its version.
    tags: dict[str, Commit] = {}
    toolchain: Toolchain | None = None
    # Where the commands run, from the repository's root.
    directory: str = ""
    variables: dict[str, str] = {}
    # Names only. The test-runner takes their values from its own machine.
    setup_variables: list[str] = []
    limits: Limits = Limits()
    test_seconds: float | None = None
    # Further gates: commands by name.
    checks: dict[str, str] = {}
    services: dict[str, Service] = {}
    # By path, those whose commit the user's checkout had.
    submodules: dict[str, Commit] = {}


class Author(Record):
    name: str
    email: str


class FileChange(Record):
    path: str
    added: int
    removed: int


class DiffFacts(Record):
    files: list[FileChange] = []
    file_count: int = 0
    added: int = 0
    removed: int = 0
    only_tests: bool = True
    protected: list[str] = []
    secrets: list[str] = []
    # Files that Git LFS should hold, and that are no pointers.
    lfs: list[str] = []
    # These two hold labels.
    dependencies: list[str] = []
    test_setup: list[str] = []


class SandboxFacts(Record):
    """What was really enforced. None means that there was no such limit."""

    kind: Literal["SANDBOXED_DOCKER", "SANDBOXED_BWRAP"]
    image: str | None = None
    image_digest: str | None = None
    network: Literal["none", "bridge", "host"]
    user: str
    read_only_root: bool
    capabilities_dropped: bool
    no_new_privileges: bool
    pids: int | None = None
    memory_bytes: int | None = None
    cpus: float | None = None
    # The image of each service that shared its loopback.
    services: dict[str, str] = {}


class Harness(Record):
    """What the probe makes of a run's `systemPromptReport`. Sizes are in characters."""

    fingerprint: str
    prompt_chars: int
    tool_schema_chars: int
    finding_codes: list[str]


CaseStatus = Literal["passed", "failed", "skipped", "missing"]


class Comparison(Record):
    """Per-test results beside the baseline's."""

    cases: Blob
    passed: int
    failed: int
    skipped: int
    # Test modules that could not be loaded. Each also counts as one failure.
    unloaded: list[str] = []
    new_failures: list[str] = []
    removed: list[str] = []
    newly_skipped: list[str] = []
    added: list[str] = []
    named: dict[str, CaseStatus] = {}


class Check(Record):
    """A run of the lint or the build command."""

    name: str
    command: str
    exit_code: int
    log: Blob
    last_words: str = ""


class TestEvidence(Record):
    kind: Literal["test"] = "test"
    commit: Commit
    setup_commit: Commit
    command: str
    sandbox: SandboxFacts
    exit_code: int
    timed_out: bool = False
    setup_failed: bool = False
    seconds: float
    log: Blob
    last_words: str = ""
    # None without a JUnit report; then `ran_nothing` is all that the log could tell.
    results: Comparison | None = None
    ran_nothing: bool = False
    flaky: list[str] = []
    first_log: Blob | None = None
    # Tests whose earlier version fails on this code. With no per-test results, changed test files.
    altered: list[str] = []
    # Added tests that pass here, by what they do on the base's code. None if that was not tried.
    fail_without_change: list[str] | None = None
    pass_without_change: list[str] | None = None
    named_pass_without_change: list[str] = []
    checks: list[Check] = []
