"""Sets the demo up in a home of its own, beside any `clawline up`, and runs it."""

import asyncio
import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dotenv import set_key

from clawline import stack
from clawline.client import open_client
from clawline.home import initialise, make_runtime_root
from clawline.progress import wait_for_stop
from clawline.terminal import if_interrupted, someone_is_there, tell, working
from clawline_shared.contracts.commands import About, Status
from clawline_shared.contracts.report import Report
from clawline_shared.errors import ClawlineError
from clawline_shared.exclusive import free_port, listen
from clawline_shared.git import git
from clawline_shared.logs import configure_logging
from clawline_shared.settings import Settings, variable_name
from clawline_shared.submitting import new_submission
from clawline_test_runner.service import sandbox_for

REQUEST = """Add discounts and money formatting to the basket

`discounted(cents, percent)` takes a whole percentage off, and refuses one outside 0 to 100.
`as_dollars(cents)` gives text such as "$1,234.50". Describe discounts in the README."""

_AFTERWARDS = "The demo has stopped. For a repository of your own, start with `clawline init`."
# Settings that would tie it to the user's own services, or to their agent program.
_NOT_FOR_THE_DEMO = """nats_url nats_host nats_cert nats_routes node_secret database_folder
runtime_volume agent_network agent_variables agent_slots test_slots"""
_HERE = Path(__file__).parent


async def tell_story(given: Settings, on_end: Callable[[Report], None], **options: Any) -> None:
    """At a terminal it goes on until it is cancelled, so that one can look at the monitor."""
    watched = someone_is_there()
    settings = await _demo_settings(given, watched)
    repo = await sample_repository(settings.home / "basket")
    submit = await new_submission(REQUEST, repo, **options)
    tell("The agents in this demo are SCRIPTED, and call no model.")
    tell("NATS, the database, git, the sandbox and the tests are real.\n")
    settings.layout.logs.mkdir()
    with (settings.layout.logs / "clawline.log").open("a") as log_file:
        configure_logging(settings.log_level, log_file)
        async with stack.running(settings, stack.WITHOUT_GATEWAY), open_client(settings) as client:
            status = await client.ask("submit", submit, Status)
            page = f"{settings.monitor_url}#/workflows/{status.workflow_id}"
            if watched:
                tell(f"Follow it at {page}\n")
            status = await wait_for_stop(client, status, from_start=True)
            on_end(await client.ask("report", About(workflow=status.workflow_id), Report))
            if status.next:
                home = shlex.quote(str(settings.home))
                start = "" if watched else " and start `clawline up`"
                tell(f"\nTo go on, `export CLAWLINE_HOME={home}`{start}.")
            if watched:
                tell(f"\nThe monitor is at {page}\nPress Ctrl-C to stop it.")
                with if_interrupted(_AFTERWARDS):
                    await asyncio.Event().wait()


async def _demo_settings(given: Settings, watched: bool) -> Settings:
    demos = make_runtime_root(given) / "demos"
    demos.mkdir(exist_ok=True)
    chosen = {
        "agent_runtime": "command",
        "agent_command": "python3 /agent/scripted_agent.py",
        "agent_mount": _HERE / "agent",
        "nats_port": free_port(),
        "monitor_port": _choose_monitor_port(given, watched),
        "sandbox": await _choose_sandbox(given),
        "sandbox_image": given.sandbox_image,
    }
    home = Path(tempfile.mkdtemp(dir=demos, prefix=""))
    cleared = {name: Settings.model_fields[name].default for name in _NOT_FOR_THE_DEMO.split()}
    settings = given.model_copy(
        update={**chosen, **cleared, "home": home, "runtime_root": Path("runtime")}
    )
    if given.package_source and "://" not in given.package_source:
        source = str(given.resolve(given.package_source))
        settings = settings.model_copy(update={"package_source": source})
    initialise(settings)
    for field, value in chosen.items():
        set_key(home / ".env", variable_name(field), str(value))
    return settings


def _choose_monitor_port(given: Settings, watched: bool) -> int:
    """The usual port if someone is there to look, and no `clawline up` has it."""
    if watched or "monitor_port" in given.model_fields_set:
        with contextlib.suppress(ClawlineError):
            listen(given.monitor_port, "MONITOR_PORT", given.monitor_host).close()
            return given.monitor_port
        tell(f"Port {given.monitor_port} is taken, so the demo's monitor uses another.")
    return free_port()


async def _choose_sandbox(given: Settings) -> str:
    if "sandbox" in given.model_fields_set or not shutil.which("bwrap"):
        return given.sandbox
    tell(f"Looking for a Docker engine, and the image {given.sandbox_image}.")
    with contextlib.closing(sandbox_for(given)) as docker, contextlib.suppress(ClawlineError):
        with working("Docker fetches the image, if it lacks it"):
            await docker.identity(given.sandbox_image)
        return "docker"
    tell("Docker cannot run it, so the demo uses bubblewrap (SANDBOXED_BWRAP).")
    return "bwrap"


async def sample_repository(repo: Path) -> Path:
    shutil.copytree(_HERE / "sample", repo, ignore=shutil.ignore_patterns("__pycache__"))
    for command in (
        "init --template= --initial-branch=main",
        "config user.name 'Clawline demo'",
        "config user.email demo@clawline.invalid",
        "add --all",
        "commit --message 'Add up a basket'",
    ):
        await git(*shlex.split(command), cwd=repo, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return repo
