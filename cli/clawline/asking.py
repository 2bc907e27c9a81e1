"""Asking for a decision in place, when `--wait` has a person at the terminal."""

import contextlib
from collections.abc import Callable
from typing import get_args

from clawline.terminal import tell
from clawline_shared.contracts.commands import Decide, Status, Topic
from clawline_shared.errors import ClawlineError
from clawline_shared.submitting import new_command


def ask(status: Status, show_topic: Callable[[Topic], None]) -> Decide | None:
    """None if they leave it for later. Only a whole word decides, never Enter alone."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - it gives `input` line editing, and lines of any length

    offered = {words[1]: words[3:] for words in map(str.split, status.next)}
    topics: dict[str, Topic] = {topic: topic for topic in get_args(Topic)}
    choices = ", ".join(" ".join([action, *rest]) for action, rest in offered.items())
    while True:
        tell(f"\nType {choices}; or to look first: {', '.join(topics)}. Enter leaves it for later.")
        try:
            word, _, rest = input("> ").strip().removeprefix("show ").partition(" ")
        except (EOFError, KeyboardInterrupt):
            tell("")
            return None
        word, rest = word.lower(), rest.strip()
        try:
            if not word:
                return None
            if word in topics:
                show_topic(topics[word])
            elif word in offered:
                return _decision(status, word, rest, offered[word])
            else:
                tell(f"{word} is none of these.")
        except ClawlineError as error:
            tell(error.message)


def _decision(status: Status, action: str, rest: str, suggested: list[str]) -> Decide:
    """What follows the action is its note, or the budget where that is the question."""
    fields = {"note": rest}
    if "--budget" in suggested:
        fields = {"budget": rest.removeprefix("--budget").strip(" =") or suggested[-1]}
    elif rest.startswith("--"):
        raise ClawlineError("BAD_INPUT", f"For options, press Enter and run `clawline {action}`.")
    return new_command(Decide, workflow=status.workflow_id, action=action, **fields)
