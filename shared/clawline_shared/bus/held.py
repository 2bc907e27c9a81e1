"""The jobs that a worker holds, on its own disk, so that it takes them up again after a restart.

Nothing here is fsynced or has to succeed: without its note, a job's lease runs out instead.
"""

import contextlib
from pathlib import Path

from pydantic import ValidationError

from clawline_shared.contracts.core import Record
from clawline_shared.contracts.jobs import Job, Settlement

# A job that has been cut short this often may be what kills its worker.
_MOST_ADOPTIONS = 5


class Held(Record):
    job: Job
    holder: str
    adoptions: int = 0
    settlement: Settlement | None = None


class HeldJobs:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def note(self, held: Held) -> None:
        """The last whole line counts. Replacing the file would make ext4 write it out at once."""
        path = self._folder / held.holder
        with contextlib.suppress(OSError), path.open("a", encoding="utf-8") as file:
            file.write("\n" + held.model_dump_json())

    def drop(self, held: Held) -> None:
        (self._folder / held.holder).unlink(missing_ok=True)

    def left_over(self) -> list[Held]:
        found = []
        for path in self._folder.iterdir():
            held = _last_note(path)
            if held and (held.settlement or held.adoptions < _MOST_ADOPTIONS):
                found.append(held.but(adoptions=held.adoptions + 1))
            else:
                path.unlink()
        return found


def _last_note(path: Path) -> Held | None:
    for line in reversed(path.read_bytes().splitlines()):
        with contextlib.suppress(ValidationError):
            held = Held.model_validate_json(line)
            return held if held.holder == path.name else None
    return None
