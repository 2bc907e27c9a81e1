"""Scripts and questions for tests on the real Gateway."""

import asyncio
import contextlib
import os
import subprocess
import urllib.request

from clawline_agent_runner.openclaw.config import gateway_address
from clawline_agent_runner.openclaw.gateway import Gateway
from tests.support.agent.puppet import DOUBLE, FAULTLESS
from tests.support.model import Say, stage
from tests.support.stack import clean_environment, eventually

APPROVE = stage(FAULTLESS["review"]["result"])
DONE = stage({"summary": "Done."})


def develop(model, script):
    """Script the developer of a fast flow, whose reviewer approves."""
    others = {"review": [APPROVE], "manager": [Say("It has stopped.")]}
    model.script = lambda chat: (
        script(chat) if chat.role == "developer" else chat.follow(*others[chat.role])
    )


def faultless(chat):
    """Script every worker of a standard flow that adds `double` to the calculator."""
    test, design = FAULTLESS["testing"], FAULTLESS["design"]
    steps = {
        "requirement": [stage(FAULTLESS["requirements"]["result"])],
        "architect": [stage(design["result"]), stage(design["plan"][0], "tasks.jsonl")],
        "developer": [chat.run(DOUBLE), DONE],
        "review": [APPROVE],
        "test": [chat.run(test["run"]), stage(test["result"])],
        "release": [stage(FAULTLESS["release"]["result"])],
    }
    return chat.follow(*steps[chat.role])


def ask_gateway(stack, method, **params):
    async def main():
        gateway = Gateway(*gateway_address(stack.settings))
        await gateway.connect(60)
        try:
            return await gateway.call(method, **params)
        finally:
            await gateway.close()

    return asyncio.run(main())


def is_archived(stack, run):
    found = ask_gateway(stack, "sessions.list", agentId="developer-agent", archived="all")
    return next(row for row in found["sessions"] if row["key"] == run["session"]).get("archived")


def users_variables(state):
    """The environment of an OpenClaw that is not Clawline's, with nothing that goes online."""
    return {
        **clean_environment(),
        "HOME": str(state.parent),
        "OPENCLAW_STATE_DIR": str(state),
        "OPENCLAW_NO_AUTO_UPDATE": "1",
        "OPENCLAW_DISABLE_BONJOUR": "1",
        "OPENCLAW_NO_RESPAWN": "1",
        "OPENCLAW_SKIP_CHANNELS": "1",
        "DO_NOT_TRACK": "1",
    }


@contextlib.contextmanager
def users_gateway(state, port):
    log = state.parent / "gateway.log"

    def ready():
        assert process.poll() is None, log.read_text()
        with (
            contextlib.suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz"),
        ):
            return True

    with (
        log.open("ab") as output,
        subprocess.Popen(
            ["openclaw", "gateway", "run"],
            env=users_variables(state),
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        try:
            eventually(ready, 180)
            yield
        finally:
            os.killpg(process.pid, 9)
