"""How far a run's latest turn has got, kept beside its artifacts for a runner that restarts."""

from pathlib import Path
from typing import Literal

from clawline_agent_runner.runtime import Reply
from clawline_shared.contracts.core import Record, Usage
from clawline_shared.contracts.jobs import Job
from clawline_shared.files import write_atomically

FILE = "journal.json"


class Journal(Record):
    job: Job
    stage: Literal["preparing", "driving", "replied", "committed"] = "preparing"
    # Names the life of the runtime that took the turn. Another life has forgotten it.
    boot: str = ""
    reply: Reply | None = None
    usage: Usage = Usage()

    @classmethod
    def read(cls, artifacts: Path) -> "Journal | None":
        path = artifacts / FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    def write(self, artifacts: Path) -> "Journal":
        write_atomically(artifacts / FILE, self.model_dump_json().encode())
        return self
