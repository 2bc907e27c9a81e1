"""The `clawline` command."""

import sys
from typing import Annotated

import typer

from clawline.commands import (
    agents,
    chat,
    deciding,
    demo,
    doctor,
    events,
    looking,
    nodes,
    probe,
    records,
    repo,
    services,
    starting,
    upkeep,
    validate,
)
from clawline.options import ProjectRoot
from clawline.terminal import EXIT_FAILED, EXIT_INTERRUPTED, show, show_json, tell
from clawline_shared import VERSION
from clawline_shared.errors import ClawlineError
from clawline_shared.text import one_line

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (demo, services, doctor, starting, looking, deciding, chat, events):
    app.add_typer(group.app)
app.add_typer(probe.app, name="probe")
app.add_typer(repo.app, name="repo")
app.add_typer(agents.app, name="agents")
app.add_typer(nodes.app, name="node")
for group in (upkeep, records, validate):
    app.add_typer(group.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"clawline {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    project_root: ProjectRoot = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """A request goes in; a reviewed, tested git branch comes out.

    \b
    Try it, with no model key:    clawline demo
    See what an agent is told:    clawline probe
    Set it up, and start it:      clawline init, then clawline up
    Give it work:                 clawline run "Add a flag" --repo PATH --wait
    """


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except KeyboardInterrupt:  # Typer handles it in a command, but not in a completion.
        sys.exit(EXIT_INTERRUPTED)
    except ClawlineError as error:
        _fail(error.code, error.message)
    except OSError as error:
        _fail("OS_ERROR", f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _fail(code: str, message: str) -> None:
    if "--json" in sys.argv:
        show_json({"ok": False, "code": code, "message": message})
    tell(f"clawline: {one_line(message, 10_000)}")
    sys.exit(EXIT_FAILED)
