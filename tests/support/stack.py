"""A real Clawline in a temporary home, driven as a user drives it."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from clawline.client import open_client
from clawline.progress import wait_for_stop
from clawline_shared.contracts.commands import About, Decide, Snapshot, Status
from clawline_shared.contracts.report import Report
from clawline_shared.settings import Settings
from clawline_shared.submitting import new_command, new_submission
from tests.support.agent.puppet import DOUBLE
from tests.support.components import free_port, program

DELIVERED = "READY_FOR_OPERATIONS_HANDOFF"
SERVICES = ["nats", "orchestrator", "ingest", "test-runner", "agent-runner"]
PAUSE = "touch started; until [ -e go ]; do sleep 0.05; done; rm started go"
SCRIPTED_AGENTS = {
    "CLAWLINE_AGENT_RUNTIME": "command",
    "CLAWLINE_AGENT_COMMAND": "python3 /agent/puppet.py",
    "CLAWLINE_AGENT_MOUNT": str(Path(__file__).parent / "agent"),
    "CLAWLINE_SANDBOX": "bwrap",
}


def eventually(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.05)
    return value


def paused(stack, repo):
    """A workflow whose developer waits, and the folder that it waits in."""
    rule = {"duty": "development", "attempt": 1, "run": f"{PAUSE}; {DOUBLE}"}
    status = stack.submit(repo, rule, flow="fast")
    folder = stack.layout.root / "worktrees" / status.workflow_id / "t3/r3/repo"
    eventually((folder / "started").exists)
    return status, folder


def joining(home, name):
    """The settings of a new worker node."""
    return dict(line.split("=") for line in home.cli("node", "add", name).stdout.split())


def clean_environment():
    ours = ("CLAWLINE_", "OPENCLAW_", "MONITOR_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


class Stack:
    def __init__(self, home, prefix=(), **variables):
        """`prefix` is a command that runs each of its processes, as in a namespace."""
        self.program = [*prefix, sys.executable, "-m", "clawline"]
        program("nats-server")
        if variables.get("CLAWLINE_SANDBOX") == "bwrap":
            program("bwrap")
        self.home = home
        self.env = {**clean_environment(), "CLAWLINE_HOME": str(home)}
        self.processes = {}
        ports = {
            f"CLAWLINE_{name}_PORT": free_port() for name in ("NATS", "SHELL", "MANAGER", "GATEWAY")
        }
        ports["MONITOR_PORT"] = free_port()
        home.mkdir(parents=True, exist_ok=True)
        lines = [f"{name}='{value}'\n" for name, value in {**ports, **variables}.items()]
        (home / ".env").write_text("".join(lines))
        self.settings = Settings(home=home, _env_file=home / ".env")
        self.layout = self.settings.layout

    def __enter__(self):
        return self

    def __exit__(self, *error):
        codes = [self.stop(name) for name in reversed(list(self.processes))]
        assert not any(codes), f"a service did not stop cleanly: {self.logs()[-3000:]}"

    def cli(self, *arguments, stdin="", **variables):
        return subprocess.run(
            [*self.program, *map(str, arguments)],
            env={**self.env, **variables},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def start(self, name="up", **variables):
        log = self.home / f"{name}.log"
        earlier = log.stat().st_size if log.exists() else 0
        with log.open("ab") as output:
            process = self.processes[name] = subprocess.Popen(
                [*self.program, *(["up"] if name == "up" else ["serve", name])],
                env={**self.env, **variables},
                stdout=output,
                stderr=output,
            )

        def ready():
            assert process.poll() is None, log.read_text()
            return b"clawline.ready" in log.read_bytes()[earlier:]

        eventually(ready, 120)
        return self

    def stop(self, name="up", *, kill=False):
        process = self.processes.pop(name)
        process.kill() if kill else process.terminate()
        try:
            return process.wait(30)
        finally:
            process.kill()
            process.wait()

    def logs(self):
        return "".join(path.read_text() for path in self.home.glob("*.log"))

    def call(self, action):
        async def main():
            async with asyncio.timeout(150), open_client(self.settings) as client:
                return await action(client)

        return asyncio.run(main())

    def submit(self, repo, *rules, request="Add double", **options):
        """The scripted agent reads its rules from the request. See agent/puppet.py."""
        text = f"{request}\n{json.dumps(rules)}" if rules else request

        async def action(client):
            submit = await new_submission(text, repo, **options)
            return await client.ask("submit", submit, Status)

        return self.call(action)

    def wait(self, status):
        async def action(client):
            return await wait_for_stop(client, await client.status(status.workflow_id))

        with contextlib.redirect_stderr(sys.stdout):
            return self.call(action)

    def run(self, repo, *rules, **options):
        return self.wait(self.submit(repo, *rules, **options))

    def decide(self, status, action, note="", **fields):
        command = new_command(
            Decide, workflow=status.workflow_id, action=action, note=note, **fields
        )
        return self.wait(self.call(lambda client: client.ask("decide", command, Status)))

    def ask(self, name, status, reply):
        return self.call(lambda client: client.ask(name, About(workflow=status.workflow_id), reply))

    def report(self, status):
        return self.ask("report", status, Report)

    def records(self, status):
        return self.ask("snapshot", status, Snapshot)

    def agent_runs(self, status, agent):
        return [run for run in self.records(status).runs if agent in (run["session"] or "")]

    def artifacts(self, status, run):
        return self.layout.artifacts(status.workflow_id, run["task"], run["id"])

    def briefs(self, status, agent):
        """What an agent was told, turn by turn."""
        return [
            path.read_text()
            for run in self.agent_runs(status, agent)
            for path in sorted(self.artifacts(status, run).glob("brief-*.md"))
        ]

    def phases(self, status):
        visits = {task["visit"]: task["phase"] for task in self.records(status).tasks}
        return list(visits.values())
