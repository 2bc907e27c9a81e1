"""Where everything lives under the runtime root."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

REPO = "repo"
INPUT = "input"
STAGING = ".agent-raw"


def repository_id(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Layout:
    root: Path
    database_folder: Path | None = None

    def free_mb(self) -> int:
        return shutil.disk_usage(self.root).free // 10**6

    @property
    def control(self) -> Path:
        return self.root / "control"

    @property
    def database(self) -> Path:
        return (self.database_folder or self.control) / "control.db"

    @property
    def capability(self) -> Path:
        return self.control / ".local-orchestrator.capability"

    def credential(self, name: str) -> Path:
        return self.root / "credentials" / name

    @property
    def nodes(self) -> Path:
        """One secret for each worker node, under its name."""
        return self.credential("nodes")

    def held_jobs(self, worker: str) -> Path:
        return self.root / "held" / worker

    @property
    def nats(self) -> Path:
        return self.root / "nats"

    @property
    def openclaw(self) -> Path:
        return self.root / "openclaw"

    @property
    def conversations(self) -> Path:
        return self.root / "conversations" / "conversations.db"

    @property
    def probe(self) -> Path:
        return self.root / "probe"

    @property
    def sandbox(self) -> Path:
        return self.root / "sandbox"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def blobs(self) -> Path:
        return self.root / "artifacts" / "blobs"

    def mirror(self, repository: str) -> Path:
        return self.root / "mirrors" / f"{repository}.git"

    def worktree(self, workflow: str, task: str, run: str) -> Path:
        """All that a run's agent can reach."""
        return self.root / "worktrees" / workflow / task / run

    def artifacts(self, workflow: str, task: str, run: str) -> Path:
        """A run's artifact root, which no agent can reach."""
        return self.root / "artifacts" / workflow / task / run
