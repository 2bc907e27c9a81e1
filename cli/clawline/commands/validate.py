"""`validate`: ingest's verdict on one file, with no services."""

import json
from pathlib import Path
from typing import Annotated

import typer

from clawline.options import Json, ProjectRoot
from clawline.terminal import show, show_json
from clawline_shared.errors import ClawlineError

app = typer.Typer()


@app.command()
def validate(
    file: Annotated[Path, typer.Argument(help="JSON, or JSON Lines if it ends in .jsonl.")],
    schema: Annotated[Path, typer.Option(help="A JSON Schema. For JSON Lines, of each line.")],
    as_json: Json = False,
    project_root: ProjectRoot = None,
) -> None:
    """Check a JSON file as an agent's output is checked."""
    from clawline_ingest.parsing import MAX_BYTES
    from clawline_ingest.verdict import Refused, is_lines, judge, validator_of
    from clawline_shared.files import read_untrusted

    if not file.exists():
        raise ClawlineError("MISSING_OUTPUT", f"{file} does not exist.")
    try:
        validator = validator_of(json.loads(schema.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ClawlineError("BAD_SCHEMA", f"The schema {schema} cannot be read: {cause}.") from None
    raw = read_untrusted(file.parent, file.name, MAX_BYTES)
    verdict = judge(raw, validator, lines=is_lines(file.name))
    if isinstance(verdict, Refused):
        raise ClawlineError(verdict.code, f"{file.name}: {' | '.join(verdict.errors)}")
    if as_json:
        return show_json({"ok": True, "value": verdict.value})
    return show(f"{file.name} is valid." + "".join(f" Ingest {step}." for step in verdict.cleaning))
