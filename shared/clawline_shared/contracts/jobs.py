"""Work that the orchestrator hands out, and the result of each kind."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from clawline_shared.contracts.core import Blob, Commit, Failure, Id, Phase, Record, Scope, Usage
from clawline_shared.contracts.evidence import Author, DiffFacts, Project, TestEvidence
from clawline_shared.contracts.outputs import Citation, Duty


class Continuing(Record):
    """The delivered work that a revision goes on from."""

    # Its base. A different `base` of the pin is what to rebase it onto.
    since: str
    delivered_as: str


class Pin(Record):
    kind: Literal["pin"] = "pin"
    path: str
    base: str
    # When intake starts again: the branch whose tip replaces `base`.
    follow: str | None = None
    branch: str
    test_command: str | None
    # The folder of the repository that the person named.
    folder: str = ""
    continuing: Continuing | None = None


class Pinned(Record):
    kind: Literal["pin"] = "pin"
    commit: Commit
    project: Project
    author: Author
    # Where each setting that was given came from.
    origins: dict[str, str] = {}
    absent_submodules: list[str] = []
    # For a revision: the branch's tip, and the commit to go on from, which differs if rebased.
    tip: Commit | None = None
    start: Commit | None = None


class Section(Record):
    """A part of a brief: text, stored content, or the diff between two commits."""

    title: str
    filename: str = Field(pattern=r"^[a-z][a-z-]*\.[a-z]+$")
    text: str | None = None
    blob: Blob | None = None
    diff: tuple[Commit, Commit] | None = None


class Assignment(Record):
    """What an agent is to do. It is the same in every run of a task."""

    kind: Literal["assignment"] = "assignment"
    duty: Duty
    instructions: str
    commit: Commit
    since: Commit | None = None
    # Names all that a review judges, so that nothing is reviewed until it passes by luck.
    subject: str | None = None
    sections: list[Section] = []


class Environment(Record):
    """Selects the sandbox: the image, and the dependencies as set up at a trusted commit."""

    project: Project
    setup_commit: Commit


class Turn(Record):
    """One dispatch. The first of a run sets its folder up; a later one carries `repair`."""

    kind: Literal["turn"] = "turn"
    assignment: Assignment
    phase: Phase
    title: str
    session: str
    attempt: int
    number: int
    environment: Environment
    author: Author
    progress: Commit | None = None
    repair: str | None = None


class Ending(StrEnum):
    FINISHED = "FINISHED"
    TRUNCATED = "TRUNCATED"
    CRASHED = "CRASHED"
    DEADLINE = "DEADLINE"
    CONTEXT_FULL = "CONTEXT_FULL"
    BUDGET = "BUDGET"
    UNAVAILABLE = "UNAVAILABLE"
    INTERRUPTED = "INTERRUPTED"


class TurnEnded(Record):
    kind: Literal["turn"] = "turn"
    ending: Ending
    # Why it ended that way; or the agent's last words, for a hand-over note.
    detail: str = ""
    model: str | None = None
    # The commit that the host made, if the agent may write and changed something.
    commit: Commit | None = None
    facts: DiffFacts = DiffFacts()
    # New files that .gitignore keeps out of the commit, but for caches and build output.
    ignored: list[str] = []
    asked: bool = False
    prompt_report: Blob | None = None


class Ingest(Record):
    kind: Literal["ingest"] = "ingest"
    duty: Duty
    turn: int
    asked: bool


class Rejection(Record):
    path: str
    code: str
    errors: list[str]


class Ingested(Record):
    """Either every file was published, or none."""

    kind: Literal["ingest"] = "ingest"
    artifacts: dict[str, Blob] = {}
    rejections: list[Rejection] = []


class Close(Record):
    kind: Literal["close"] = "close"
    session: str


class Wake(Record):
    """Asks the Manager to explain a stop. It belongs to no run."""

    kind: Literal["wake"] = "wake"
    digest: str


class Explained(Record):
    kind: Literal["wake"] = "wake"
    text: str


class Merge(Record):
    kind: Literal["merge"] = "merge"
    base: Commit
    onto: Commit
    commit: Commit
    project: Project
    # Replaces the commit's own.
    subject: str | None = None
    # A correction gets no commit of its own. It is folded into those after this one.
    fold_above: Commit | None = None


class Merged(Record):
    """The new candidate and its diff from the base. A conflict leaves no commit."""

    kind: Literal["merge"] = "merge"
    commit: Commit | None
    tree: str | None = None
    # As it would be set up at this commit, if dependency files changed.
    project: Project | None = None
    facts: DiffFacts = DiffFacts()


class Suite(Record):
    """The tests of an earlier commit, and their results if it gave any."""

    commit: Commit
    cases: Blob | None


class Test(Record):
    kind: Literal["test"] = "test"
    commit: Commit
    environment: Environment
    # None for the baseline run itself.
    base: Suite | None = None
    # As the test-agent left them, if other hands have worked since.
    acceptance: Suite | None = None
    # The results of earlier candidates that failed. No test may vanish for having failed.
    failed_runs: list[Blob] = []
    named: list[str] = []
    try_on_base: bool = False


class Cite(Record):
    kind: Literal["cite"] = "cite"
    commit: Commit
    # Each with the commit that its reviewer saw.
    citations: list[tuple[Commit, Citation]]


class Cited(Record):
    kind: Literal["cite"] = "cite"
    commit: Commit
    found: list[Citation]


class Deliver(Record):
    kind: Literal["deliver"] = "deliver"
    path: str
    branch: str
    commit: Commit
    # For a revision: the tip that `branch` may move on from, and a new name if it may not.
    tip: Commit | None = None
    spare: str | None = None


class Delivered(Record):
    kind: Literal["deliver"] = "deliver"
    branch: str
    # Why that is the spare name.
    note: str | None = None


class Done(Record):
    kind: Literal["done"] = "done"


HostWork = Pin | Merge | Test | Cite | Deliver
Work = Annotated[HostWork | Turn | Ingest | Close | Wake, Field(discriminator="kind")]
Result = Annotated[
    Pinned | TurnEnded | Ingested | Merged | TestEvidence | Cited | Delivered | Explained | Done,
    Field(discriminator="kind"),
]


class Job(Record):
    id: Id
    scope: Scope
    repository: Id
    node: Id
    work: Work


class Claim(Record):
    job: Id
    holder: Id
    node: Id


class Renewal(Record):
    job: Id
    holder: Id
    usage: Usage


class Grant(Record):
    """`wrap_up` asks a worker to stop spending and to report what it has."""

    verdict: Literal["go", "wrap_up", "revoked"]
    seconds_left: float = 0
    renew_seconds: float = 1


class Settlement(Record):
    job: Id
    holder: Id
    usage: Usage = Usage()
    result: Result | None = None
    failure: Failure | None = None


class ShellGrant(Record):
    """Opens a run's sandboxed shell to the holder of `ticket`."""

    ticket: str
    turn: int
    scope: Scope
    repository: Id
    environment: Environment
    writes: bool
    # No agent has been in the folder yet, so it can be given the files that set-up built.
    fresh: bool = False
    expires_at: float


class ShellClose(Record):
    ticket: str
    # Every turn up to this one. By default, the whole run.
    turn: int = 2**31


class AgentCommand(Record):
    """Starts the `command` runtime's program, which the test-runner knows from its settings.

    A repeat under the same ticket starts nothing, and asks whether the program has ended.
    """

    ticket: str
    turn: int
    prompt_file: str


class CommandEnded(Record):
    exit_code: int
    timed_out: bool
    output: str
    # The test-runner restarted, which ended the program.
    interrupted: bool = False


class CommandStanding(Record):
    ended: CommandEnded | None


class CommitCheck(Record):
    repository: Id
    commits: list[Commit]


class CommitFaults(Record):
    faults: list[str]


class WorkSoFar(Record):
    """The candidate, and the commits of tasks that it does not hold yet."""

    repository: Id
    base: Commit
    # The commits after this one are Clawline's.
    start: Commit
    commit: Commit
    unmerged: list[Commit]


class Changes(Record):
    diff: Blob
    # The subjects of unmerged commits that conflict with the rest.
    left_out: list[str]


class Export(WorkSoFar):
    path: str
    branch: str


class Exported(Record):
    repo: str
    branch: str
    commit: Commit
    left_out: list[str]
