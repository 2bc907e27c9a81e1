"""`gc`, `backup` and `restore`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import show, show_json, tell

if TYPE_CHECKING:
    from clawline_shared.bus.connection import Reply
    from clawline_shared.settings import Settings

app = typer.Typer()


@app.command()
def gc(as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """Clear away now what the services clear away each hour. No commit is ever removed."""
    from clawline_shared.contracts.upkeep import Tidied
    from clawline_shared.settings import load_settings

    removed = asyncio.run(_ask(load_settings(), "gc", Tidied)).removed
    if as_json:
        return show_json(removed)
    return show("\n".join(f"{count:>8,} {name}" for name, count in removed.items()))


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new .tar.gz, or - for standard output.")],
    project_root: ProjectRoot = None,
) -> None:
    """Save the records, artifacts and commits while Clawline runs. No key is saved."""
    from clawline.backups import write_backup
    from clawline_shared.contracts.upkeep import Copied
    from clawline_shared.settings import load_settings

    settings = load_settings()
    database = settings.layout.root / asyncio.run(_ask(settings, "copy", Copied)).name
    try:
        if str(file) == "-":
            return write_backup(settings, database, sys.stdout.buffer)
        with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            try:
                write_backup(settings, database, output)
                output.flush()
                os.fsync(output.fileno())
            except BaseException:
                file.unlink()
                raise
    finally:
        database.unlink()
    return tell(f"Saved {file}.")


@app.command()
def restore(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="A backup, or - for standard input.")
    ],
    project_root: ProjectRoot = None,
) -> None:
    """Fill an empty home from a backup."""
    from clawline.backups import restore_backup
    from clawline_shared.settings import load_settings

    restore_backup(settings := load_settings(), file)
    tell(f"Restored. Put the keys back into {settings.home / '.env'}, then run `clawline up`.")


async def _ask(settings: "Settings", name: str, reply: "type[Reply]") -> "Reply":
    from clawline.client import open_client
    from clawline_shared.contracts.jobs import Done

    async with open_client(settings) as client:
        return await client.ask(name, Done(), reply)
