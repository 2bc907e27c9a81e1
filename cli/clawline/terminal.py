"""Data goes to stdout, progress to stderr. No text from a user or agent controls the terminal."""

import json
import sys
from collections.abc import Mapping

from clawline_shared.text import printable

EXIT_FAILED = 1
EXIT_NEEDS_PERSON = 3


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_rows(rows: Mapping[str, object]) -> None:
    for label, value in rows.items():
        if value:
            show(f"  {label:<8} " + str(value).replace("\n", "\n" + " " * 11))
