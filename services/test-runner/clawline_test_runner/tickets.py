"""Which tickets are open. On disk, so that an agent's shell survives a restart of this service.

A request may come twice or late, so each names its turn, and a closed turn never opens again.
"""

import hashlib
import time
from pathlib import Path

from clawline_shared.contracts.jobs import ShellClose, ShellGrant
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically


class Tickets:
    def __init__(self, sandbox_folder: Path) -> None:
        self._open, self._closed = sandbox_folder / "tickets", sandbox_folder / "closed-tickets"
        for path in self._open.glob(".partial-*"):
            path.unlink()

    def is_over(self, ticket: str, turn: int) -> bool:
        path = self._closed / _name(ticket)
        return path.exists() and turn <= int(path.read_text())

    def is_new(self, grant: ShellGrant) -> bool:
        """False of a request that is repeated or late."""
        repeated = _read(self._open / _name(grant.ticket)) == grant.but(ticket="")
        return not (repeated or self.is_over(grant.ticket, grant.turn))

    def open(self, grant: ShellGrant) -> None:
        if not self.is_over(grant.ticket, grant.turn):
            content = grant.but(ticket="").model_dump_json().encode()
            write_atomically(self._open / _name(grant.ticket), content)

    def close(self, closing: ShellClose) -> bool:
        """False if a later turn has the ticket."""
        path = self._open / _name(closing.ticket)
        if (grant := _read(path)) and grant.turn > closing.turn:
            return False
        path.unlink(missing_ok=True)
        path.with_suffix(".agent").unlink(missing_ok=True)
        if not self.is_over(closing.ticket, closing.turn):
            write_atomically(self._closed / path.name, str(closing.turn).encode())
        return True

    def grant(self, ticket: str) -> ShellGrant:
        grant = _read(self._open / _name(ticket))
        if not grant or grant.expires_at < time.time():
            raise ClawlineError("BAD_TICKET", "This ticket is not valid. Copy it from your task.")
        return grant

    def start_agent(self, ticket: str) -> bool:
        """False if this turn's program was started before."""
        if (started := (self._open / _name(ticket)).with_suffix(".agent")).exists():
            return False
        started.touch()
        return True


def _name(ticket: str) -> str:
    return hashlib.sha256(ticket.encode(errors="replace")).hexdigest()


def _read(path: Path) -> ShellGrant | None:
    return ShellGrant.model_validate_json(path.read_bytes()) if path.exists() else None
