"""What should change, from an argument, a file or standard input."""

import os
import sys
from pathlib import Path

import typer

from clawline.terminal import tell
from clawline_shared.contracts.commands import REQUEST_LIMIT
from clawline_shared.errors import ClawlineError


def read_request(argument: str | None, file: Path | None) -> str:
    if (argument is None) == (file is None):
        raise typer.BadParameter(
            "say what should change in one way: in quotes, with --file FILE, "
            "or with - for standard input."
        )
    if argument and argument != "-" and os.path.isfile(argument):  # noqa: PTH113 - it never raises
        raise typer.BadParameter(f"{argument} is a file. To read it, write --file {argument}.")
    if argument == "-" or file == Path("-"):
        if sys.stdin.isatty():
            tell("Type what should change, then Enter and Ctrl-D.")
        text = _read(sys.stdin.fileno(), "Standard input")
    else:
        text = _read(file.expanduser(), str(file)) if file else argument or ""
    if not text.strip():
        raise ClawlineError("EMPTY_REQUEST", "The request is empty. Say what should change.")
    if len(text) > REQUEST_LIMIT:
        raise ClawlineError(
            "BAD_INPUT",
            f"The request is over {REQUEST_LIMIT} characters. Commit the long parts to the "
            "repository, and name them.",
        )
    return text


def _read(source: Path | int, name: str) -> str:
    refusal = ClawlineError("BAD_INPUT", f"{name} is not UTF-8 text. Save it as UTF-8.")
    with open(source, encoding="utf-8-sig", closefd=isinstance(source, Path)) as stream:
        try:
            text = stream.read(REQUEST_LIMIT + 1)
        except UnicodeDecodeError:
            raise refusal from None
    if "\0" in text:
        raise refusal
    return text
