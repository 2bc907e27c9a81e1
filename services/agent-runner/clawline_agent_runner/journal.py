"""How far a run's latest turn has got, kept beside its artifacts for a runner that restarts."""

from pathlib import Path
from typing import Literal

from clawline_agent_runner.runtime import Reply
from clawline_shared.contracts.core import Record, Usage
from clawline_shared.contracts.jobs import Job, Turn
from clawline_shared.contracts.outputs import CONTRACTS
from clawline_shared.files import write_atomically

FILE = "journal.json"


class Journal(Record):
    job: Job
    stage: Literal["preparing", "driving", "replied", "committed"] = "preparing"
    # Names the life of the runtime that took the turn. Another life has forgotten it.
    boot: str = ""
    reply: Reply | None = None
    usage: Usage = Usage()

    @property
    def has_begun(self) -> bool:
        """The agent may have been in the folder."""
        return self.stage != "preparing"

    @property
    def needs_folder(self) -> bool:
        """The run has a folder and a session from before, and cannot start afresh."""
        return self.has_begun or bool(self.turn.repair)

    @property
    def has_loose_work(self) -> bool:
        """The folder may hold changes that no commit does."""
        return self.stage in ("driving", "replied") and CONTRACTS[self.turn.assignment.duty].writes

    @property
    def turn(self) -> Turn:
        assert isinstance(self.job.work, Turn)
        return self.job.work

    @classmethod
    def read(cls, artifacts: Path) -> "Journal | None":
        path = artifacts / FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    def write(self, artifacts: Path) -> None:
        write_atomically(artifacts / FILE, self.model_dump_json().encode())
