"""`repo add`, `repo check` and `repo list`."""

import asyncio
import shlex
from pathlib import Path
from typing import Annotated

import typer

from clawline import options
from clawline.options import Json, ProjectRoot
from clawline.terminal import EXIT_FAILED, show, show_json, tell

Project = Annotated[Path, typer.Argument(help="A git repository, or a project's folder in one.")]

app = typer.Typer(help="Check and register your repositories.", no_args_is_help=True)


@app.command()
def add(
    path: Project = Path(),
    name: Annotated[str | None, typer.Option(help="Default: its folder's name.")] = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Register a repository, and make a settings file for it.

    The file is kept outside the repository. The Manager works only on registered ones.
    """
    from clawline_shared.checkout import open_checkout
    from clawline_shared.path_kinds import MANIFESTS
    from clawline_shared.registry import register
    from clawline_shared.settings import load_settings

    checkout = asyncio.run(open_checkout(path := path.expanduser()))
    is_project = any((path / each).exists() for each in MANIFESTS)
    directory = checkout.folder_of(path) if is_project else ""
    file, place = (
        register(load_settings(), checkout.path, directory, name),
        checkout.path / directory,
    )
    if as_json:
        return show_json({"name": file.stem, "path": str(place), "settings": str(file)})
    show(f"{place} is registered as {file.stem}, in {file}.")
    return tell(f"Next: clawline repo check {shlex.quote(str(place))}")


@app.command()
def check(
    path: Project = Path(),
    base: options.Base = "HEAD",
    test_command: options.TestCommand = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Run set-up and the tests with no model, and show the settings."""
    from clawline import checking
    from clawline.check_view import problem, show_check
    from clawline_shared.checkout import Checkout
    from clawline_shared.logs import configure_logging
    from clawline_shared.registry import registration_of
    from clawline_shared.settings import load_settings
    from clawline_shared.submitting import new_submission

    settings = load_settings()
    given = {"base": base, "test_command": test_command, "only_check": True}
    submit = asyncio.run(new_submission("Check the repository", path.expanduser(), **given))
    outside = registration_of(settings, Path(submit.repo), submit.folder)
    if asyncio.run(Checkout(Path(submit.repo)).has_uncommitted_work()):
        tell(f"It checks {submit.base[:12]}, so uncommitted changes are left out.")
    tell("Running set-up and the tests in the sandbox. No model is called.")
    configure_logging("error")
    checked = asyncio.run(checking.check(settings, submit))
    found, pinned, run = problem(checked), checked.pinned, checked.run
    if as_json:
        verdict = {"code": checked.failure.code if checked.failure else "BASELINE_IN_DOUBT"}
        show_json(
            {
                "ok": not found,
                **({**verdict, "message": found} if found else {}),
                **(pinned.model_dump(include={"commit", "project", "origins"}) if pinned else {}),
                "tests": run and run.model_dump(mode="json"),
                "settings": outside and str(outside.file),
            }
        )
    else:
        show_check(checked, settings, outside.file if outside else None)
    raise typer.Exit(EXIT_FAILED if found else 0)


@app.command("list")
def list_all(as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """List the registered repositories."""
    from clawline_shared.registry import registered
    from clawline_shared.settings import load_settings

    known = registered(load_settings())
    if as_json:
        return show_json([{"name": name, "path": str(path)} for name, path in known.items()])
    lines = [f"{name}  {path}" for name, path in known.items()]
    return show("\n".join(lines) or "None yet. Add one with `clawline repo add PATH`.")
