"""`clawline probe`. Every command imports this module, so the probe itself is imported late."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import EXIT_FAILED, show, show_json, tell
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline_probe.probing import Probe
    from clawline_probe.selection import Selection

app = typer.Typer(help="Show what an OpenClaw agent is really told.", rich_markup_mode=None)


class Mode(StrEnum):
    full = "full"
    minimal = "minimal"
    none = "none"


def _shaped(pattern: str, wanted: str) -> Callable[[str | None], str | None]:
    def check(value: str | None) -> str | None:
        if value is not None and not re.fullmatch(pattern, value):
            raise typer.BadParameter(wanted)
        return value

    return check


StateDir = Annotated[
    Path | None,
    typer.Option(help="OpenClaw's state directory. Default: OPENCLAW_STATE_DIR, else ~/.openclaw."),
]
Profile = Annotated[
    str | None,
    typer.Option(
        help="An OpenClaw profile: ~/.openclaw-PROFILE.",
        callback=_shaped(r"[\w-]{1,64}", "Use letters, digits, - and _."),
    ),
]
Gateway = Annotated[
    str | None,
    typer.Option(help="Ask the Gateway at this URL, with OPENCLAW_GATEWAY_TOKEN. Sizes only."),
]
Workspace = Annotated[
    Path | None, typer.Option(help="Predict from this folder as the agent's workspace.")
]
Version = Annotated[
    str | None,
    typer.Option(
        help="Predict by the rules of this OpenClaw version.",
        callback=_shaped(r"\d{4}\.\d{1,2}(\.\S+)?", "Write it like 2026.9 or 2026.3.13."),
    ),
]
Agent = Annotated[str | None, typer.Option(help="An agent's id.")]
Session = Annotated[str | None, typer.Option(help="A session key. Default: the main session.")]
Predict = Annotated[
    bool, typer.Option("--predict", help="Use files and config alone, and no past run's sizes.")
]


def _options(context: typer.Context) -> dict[str, Any]:
    """Options count the same before a subcommand's name and after it."""
    outer = context.parent.params if context.parent else {}
    return outer | {name: value for name, value in context.params.items() if value}


def _open(context: typer.Context) -> tuple["Probe", "Selection"]:
    from clawline_probe.install import Target
    from clawline_probe.probing import Probe
    from clawline_probe.selection import Selection
    from clawline_shared.settings import load_settings

    given, settings = _options(context), load_settings()
    places = [name for name in ("state_dir", "profile", "gateway") if given.get(name)]
    if len(places) > 1:
        raise typer.BadParameter("Give only one of --state-dir, --profile and --gateway.")
    environment = settings.variables()
    if named := environment.get("OPENCLAW_STATE_DIR"):
        # From a shell, a relative path starts here. From `.env`, it starts at Clawline's home.
        in_shell = "OPENCLAW_STATE_DIR" in os.environ
        environment["OPENCLAW_STATE_DIR"] = named if in_shell else str(settings.resolve(named))
    target = Target(
        state_dir=given.get("state_dir") and Path(given["state_dir"]),
        profile=given.get("profile"),
        workspace=given.get("workspace") and Path(given["workspace"]).expanduser().resolve(),
        version=given.get("openclaw_version"),
        gateway_url=given.get("gateway"),
        environment=environment,
    )
    if not (places or named or target.state.exists()) and settings.layout.openclaw.exists():
        target = replace(target, state_dir=settings.layout.openclaw)
    what_if = any(given.get(name) for name in ("predict", "workspace", "openclaw_version", "mode"))
    selection = Selection(
        agent=given.get("agent"),
        session=given.get("session"),
        predict=what_if,
        mode=given.get("mode"),
    )
    return Probe(target, settings.layout.probe), selection


def _print(context: typer.Context, view: Any, as_text: Callable[[Any], str]) -> None:
    if _options(context).get("as_json"):
        show_json(view)
    else:
        show(as_text(view))


@app.callback(invoke_without_command=True)
def probe(
    context: typer.Context,
    state_dir: StateDir = None,
    profile: Profile = None,
    gateway: Gateway = None,
    agent: Agent = None,
    session: Session = None,
    predict: Predict = False,
    workspace: Workspace = None,
    openclaw_version: Version = None,
    mode: Annotated[Mode | None, typer.Option(help="Predict for this prompt mode.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a masked report to share.")] = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Show what an OpenClaw agent is really told, and what is wrong with it."""
    if context.invoked_subcommand:
        if html:
            raise typer.BadParameter("--html goes with `clawline probe` alone.")
        return
    from clawline_probe.plain_text import probe_text
    from clawline_probe.views import history_view, probe_view

    prober, selection = _open(context)
    harness = prober.harness(selection)
    if html:
        from clawline_probe.page import saved_report

        steps = []
        with suppress(ClawlineError):  # It is among the findings already.
            steps = prober.history(harness).steps(5)
        html.expanduser().write_text(
            saved_report(harness, history_view(steps)), "utf-8", newline=""
        )
        tell(f"Wrote {html}. It holds the text of the agent's files: read it before you share it.")
    if as_json or not html:
        _print(context, probe_view(harness, texts=as_json), probe_text)
    if harness.error:
        tell(f"clawline: {harness.mask(harness.error)}")
        raise typer.Exit(EXIT_FAILED)


@app.command()
def check(
    context: typer.Context,
    budget: Annotated[
        int | None, typer.Option(min=1, help="Fail past this many tokens in every model call.")
    ] = None,
    state_dir: StateDir = None,
    profile: Profile = None,
    gateway: Gateway = None,
    agent: Agent = None,
    session: Session = None,
    predict: Predict = False,
    workspace: Workspace = None,
    openclaw_version: Version = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Exit 1 if an agent's files, as they are now, have an error or pass the budget."""
    from clawline_probe.plain_text import check_text
    from clawline_probe.views import check_view

    prober, selection = _open(context)
    view = check_view(prober.check(selection, budget))
    _print(context, view, check_text)
    if not view["ok"]:
        raise typer.Exit(EXIT_FAILED)


@app.command()
def diff(
    context: typer.Context,
    before: Annotated[str | None, typer.Argument(help="A snapshot's id.")] = None,
    after: Annotated[str | None, typer.Argument(help="Default: the newest.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many changes to show.")] = 1,
    state_dir: StateDir = None,
    profile: Profile = None,
    gateway: Gateway = None,
    agent: Agent = None,
    session: Session = None,
    workspace: Workspace = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Show what changed in the files and between runs, when, and its token cost."""
    from clawline_probe.plain_text import history_text
    from clawline_probe.views import history_view

    prober, selection = _open(context)
    harness = prober.harness(selection)
    if harness.error:
        raise ClawlineError("UNREADABLE_INSTALL", harness.mask(harness.error))
    history = prober.history(harness)
    steps = [history.between(before, after)] if before else history.steps(last)
    _print(context, history_view(steps), history_text)


@app.command()
def sessions(
    context: typer.Context,
    search: Annotated[str, typer.Argument(help="Part of a session key.")] = "",
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    state_dir: StateDir = None,
    profile: Profile = None,
    gateway: Gateway = None,
    agent: Agent = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """List an agent's sessions: how each ended, and whether the harness has changed since."""
    from clawline_probe.plain_text import sessions_text
    from clawline_probe.views import sessions_view

    prober, selection = _open(context)
    page = prober.sessions(selection, search=search, offset=0, limit=limit)
    _print(context, sessions_view(page), sessions_text)


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 4320,
    state_dir: StateDir = None,
    profile: Profile = None,
    gateway: Gateway = None,
    project_root: ProjectRoot = None,
) -> None:
    """Serve the page and the API, and print the link to open."""
    import asyncio

    from clawline_probe.server import serve_page

    prober, _ = _open(context)
    page = serve_page(
        host, port, prober.target, history_folder=prober.history_folder, announce=show
    )
    with suppress(KeyboardInterrupt):
        asyncio.run(page)


@app.command()
def capture(
    context: typer.Context,
    off: Annotated[
        bool, typer.Option("--off", help="Turn it off, and delete what it saved.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    state_dir: StateDir = None,
    profile: Profile = None,
    project_root: ProjectRoot = None,
) -> None:
    """Have OpenClaw save each run's exact prompt and tool schemas. This changes the install."""
    from clawline_probe.capture import plan_capture

    target = _open(context)[0].target
    if target.gateway_url:
        raise typer.BadParameter("Capture works on a state directory, not through a Gateway.")
    plan = plan_capture(target, on=not off)
    if not plan.steps():
        tell("Capture is already off.")
        return
    tell("This will:\n" + "\n".join(f"  - {step}" for step in plan.steps()))
    if plan.edits:
        tell("OpenClaw rewrites its config without comments, and keeps a .bak copy.")
    if not yes and not (sys.stdin.isatty() and typer.confirm("Go on?", err=True)):
        raise ClawlineError("NOT_CONFIRMED", "Nothing was changed. Pass --yes to agree.")
    plan.apply()
    tell(f"Capture is {'off' if off else 'on'}. Restart the Gateway if it does not reload itself.")
