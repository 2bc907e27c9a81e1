"""Data goes to stdout, progress to stderr. No text from a user or agent controls the terminal."""

import asyncio
import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping

from clawline_shared.text import one_line, printable

EXIT_FAILED = 1
EXIT_NEEDS_PERSON = 3
EXIT_INTERRUPTED = 130


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def someone_is_there() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


@contextlib.contextmanager
def spinner() -> Iterator[Callable[[str], None]]:
    """Gives a function that shows what is being worked on, and since when. At a terminal only."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    # Lines that are printed meanwhile go above it, but those for a pipe must stay in their pipe.
    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as progress:
        task = progress.add_task("")

        def spin(text: str) -> None:
            line = one_line(text, progress.console.width - 12)
            if line != progress.tasks[0].description:
                progress.reset(task, description=line)

        yield spin


@contextlib.contextmanager
def working(on: str) -> Iterator[None]:
    with spinner() as spin:
        spin(on)
        yield


@contextlib.contextmanager
def if_interrupted(message: str) -> Iterator[None]:
    """Say what Ctrl-C leaves behind. In a coroutine, Ctrl-C arrives as a cancellation."""
    try:
        yield
    except (KeyboardInterrupt, asyncio.CancelledError):
        tell_after_ctrl_c(message)
        raise


def tell_after_ctrl_c(message: str) -> None:
    """On a line of its own, since a terminal has echoed ^C."""
    tell("\n" * sys.stderr.isatty() + message)


def show_rows(rows: Mapping[str, object]) -> None:
    for label, value in rows.items():
        if value:
            show(f"  {label:<8} " + str(value).replace("\n", "\n" + " " * 11))
