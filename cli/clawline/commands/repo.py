"""`repo add` and `repo list`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import show, show_json

app = typer.Typer(help="The repositories that Clawline works on.", no_args_is_help=True)


@app.command()
def add(
    path: Annotated[Path, typer.Argument(help="A git repository.")] = Path(),
    name: Annotated[str | None, typer.Option(help="Default: its folder's name.")] = None,
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Register a repository, so that the Manager may start workflows on it."""
    from clawline_shared.checkout import open_checkout
    from clawline_shared.registry import register
    from clawline_shared.settings import load_settings

    root = asyncio.run(open_checkout(path)).path
    file = register(load_settings(), root, name)
    if as_json:
        return show_json({"name": file.stem, "path": str(root), "settings": str(file)})
    return show(f"{root} is registered as {file.stem}, in {file}.")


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
