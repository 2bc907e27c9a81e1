"""`gc`, `backup` and `restore`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from clawline.following import with_client
from clawline.options import Json, ProjectRoot
from clawline.terminal import show, show_json, tell, working

app = typer.Typer()


@app.command()
def gc(as_json: Json = False, project_root: ProjectRoot = None) -> None:
    """Clear away old logs, folders and containers now.

    The services do so every hour. No commit is ever removed.
    """
    from clawline_shared.contracts.jobs import Done
    from clawline_shared.contracts.upkeep import Tidied

    with working("Clearing away"):
        removed = with_client(lambda client: client.ask("gc", Done(), Tidied)).removed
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
    from clawline_shared.contracts.jobs import Done
    from clawline_shared.contracts.upkeep import Copied
    from clawline_shared.settings import load_settings

    if str(file) == "-" and sys.stdout.isatty():
        raise typer.BadParameter("a backup is not text. Name a file, or add `> FILE`.")
    settings = load_settings()
    copied = with_client(lambda client: client.ask("copy", Done(), Copied))
    database = settings.layout.root / copied.name
    try:
        if str(file) == "-":
            return write_backup(settings, database, sys.stdout.buffer)
        with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            try:
                with working(f"Saving {file}"):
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
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
    project_root: ProjectRoot = None,
) -> None:
    """Fill an empty home from a backup."""
    from clawline.backups import restore_backup
    from clawline_shared.settings import load_settings

    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source, working("Restoring"):
        restore_backup(settings := load_settings(), source)
    tell(f"Restored. Put the keys back into {settings.home / '.env'}, then run `clawline up`.")
