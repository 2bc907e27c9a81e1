"""Requests to open and close a ticket, repeated and out of order."""

import asyncio
import time

import pytest

from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.evidence import Project
from clawline_shared.contracts.jobs import Environment, ShellClose, ShellGrant
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings
from clawline_test_runner.bench import BUILT, Bench
from clawline_test_runner.sandbox import Mount
from clawline_test_runner.shell import Shell
from clawline_test_runner.tickets import Tickets
from clawline_test_runner.workbench import Workbench


def grant(turn, seconds=60):
    return ShellGrant(
        ticket="t",
        turn=turn,
        scope=Scope(workflow="w", task="t", run="r"),
        repository="r",
        environment=Environment(project=Project(test="true"), setup_commit="0" * 40),
        writes=True,
        expires_at=time.time() + seconds,
    )


def test_a_late_request_neither_opens_a_closed_turn_nor_closes_the_next(tmp_path):
    tickets = Tickets(tmp_path)
    tickets.open(grant(1))
    tickets.close(ShellClose(ticket="t", turn=1))
    Tickets(tmp_path).open(grant(1))
    with pytest.raises(ClawlineError, match="not valid"):
        tickets.grant("t")

    tickets.open(grant(2))
    tickets.close(ShellClose(ticket="t", turn=1))
    assert tickets.grant("t").turn == 2

    tickets.close(ShellClose(ticket="t"))
    tickets.open(grant(3))
    with pytest.raises(ClawlineError, match="not valid"):
        tickets.grant("t")


async def test_a_repeated_request_does_not_fill_the_folder_again(tmp_path):
    (built := tmp_path / "cache" / BUILT).mkdir(parents=True)
    (built / "version.py").touch()

    class SetUp(Workbench):
        async def bench(self, repository, environment):
            return Bench(None, None, environment.project, "", 1, Mount(built.parent, "/deps"))

    settings, asked = Settings(home=tmp_path), grant(1).but(fresh=True)
    shell = Shell(settings, SetUp(settings, None))
    await asyncio.gather(shell.open(asked), shell.open(asked))
    lent = settings.layout.worktree(*asked.scope.parts) / "repo/version.py"
    lent.unlink()
    await shell.open(asked)
    assert not lent.exists()
    await shell.open(grant(1, seconds=90).but(fresh=True))  # A runner that started afresh.
    assert lent.exists()


def test_a_ticket_ends_with_its_deadline(tmp_path):
    (tickets := Tickets(tmp_path)).open(grant(1, seconds=-1))
    with pytest.raises(ClawlineError, match="not valid"):
        tickets.grant("t")
