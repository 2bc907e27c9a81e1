"""`repo check`: intake as a workflow would do it, and nothing after it."""

import contextlib
import secrets
import time
from dataclasses import dataclass

from clawline.client import open_client
from clawline.home import make_runtime_root
from clawline.progress import wait_for_stop
from clawline.status_view import rejoining
from clawline.terminal import if_interrupted, working
from clawline_shared.contracts.commands import About, Snapshot, Status, Submit
from clawline_shared.contracts.core import Failure, Scope
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Environment, Job, Pin, Pinned, Test
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import repository_id
from clawline_shared.settings import Settings

_STOPPED = "The check was stopped, and nothing goes on. `clawline repo check` starts it again."


@dataclass
class Checked:
    pinned: Pinned | None = None
    run: TestEvidence | None = None
    failure: Failure | None = None


async def check(settings: Settings, submit: Submit) -> Checked:
    """By the services if they are up, since their sandbox is the one that counts. Else here."""
    async with contextlib.AsyncExitStack() as held:
        try:
            client = await held.enter_async_context(open_client(settings))
        except ClawlineError:
            if settings.nats_url:
                raise
            with if_interrupted(_STOPPED), working("Set-up and the tests"):
                return await _here(settings, submit)
        status = await client.ask("submit", submit, Status)
        with if_interrupted(f"The check goes on. Rejoin it with `{rejoining(status)}`."):
            status = await wait_for_stop(client, status)
        records = await client.ask("snapshot", About(workflow=status.workflow_id), Snapshot)
    checked = Checked()
    for task in records.tasks:
        if task["failure"]:
            checked.failure = Failure(**task["failure"])
        elif task["result"] and task["result"]["kind"] == "pin":
            checked.pinned = Pinned(**task["result"])
        elif task["result"]:
            checked.run = TestEvidence(**task["result"])
    if not (checked.run or checked.failure):
        checked.failure = Failure(code="STOPPED", message=status.reason or status.standing)
    return checked


async def _here(settings: Settings, submit: Submit) -> Checked:
    """With the services' own handlers, mirror and cache, so that the first workflow finds them."""
    from clawline.stack import let_sandboxes_read
    from clawline_agent_runner.repositories import Repositories
    from clawline_shared.bus.worker import Lease
    from clawline_shared.exclusive import only_one
    from clawline_test_runner.evidence import Tester
    from clawline_test_runner.service import sandbox_for
    from clawline_test_runner.workbench import Workbench

    work = Pin(
        path=submit.repo,
        base=submit.base,
        branch=f"clawline/check-{secrets.token_hex(6)}",
        test_command=submit.test_command,
        folder=submit.folder,
    )
    scope = Scope(workflow="check", task="check", run="check")
    job = Job(
        id="base", scope=scope, repository=repository_id(submit.repo), node=settings.node, work=work
    )
    lease, checked = Lease(job, time.monotonic()), Checked()
    make_runtime_root(settings)
    let_sandboxes_read()
    with (
        only_one(settings.layout.sandbox / "test-runner.lock", "test-runner or check"),
        contextlib.closing(sandbox_for(settings)) as sandbox,
    ):
        try:
            checked.pinned = pinned = await Repositories(settings).pin(lease, work)
            environment = Environment(project=pinned.project, setup_commit=pinned.commit)
            baseline = Test(commit=pinned.commit, environment=environment)
            checked.run = await Tester(settings, Workbench(settings, sandbox)).test(lease, baseline)
        except ClawlineError as error:
            checked.failure = Failure(code=error.code, message=error.message)
    return checked
