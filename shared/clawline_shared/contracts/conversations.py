"""Conversations as the monitor may show them. The agent-runner has filtered every field."""

from datetime import datetime
from typing import Literal

from clawline_shared.contracts.core import Agent, Id, Phase, Record

# At four bytes for a character, a message still fits NATS's 1 MB.
TEXT_LIMIT = 200_000

# Only `words` is what someone wrote. Code writes the others, in place of what is private.
MessageKind = Literal["words", "task", "repair", "wake", "failure"]


def session_of_run(workflow: str, run: str) -> str:
    return f"{workflow}-{run}"


class SessionOpened(Record):
    """`id` is public. The Gateway's own key may name a person, and never leaves the runner."""

    id: Id
    agent: Agent
    # Empty for a chat that no person began.
    title: str
    time: datetime
    workflow: Id | None = None
    phase: Phase | None = None
    # A program of the `command` runtime gives no sign of life, so its silence means nothing.
    pulses: bool = True


class Message(Record):
    """`number` counts a session's messages from 1, with no gap."""

    session: Id
    number: int
    role: Literal["user", "assistant"]
    kind: MessageKind
    text: str
    time: datetime


class Pulse(Record):
    """A sign of life, with the finished lines of a reply that is being written. Never stored."""

    session: Id
    working: bool
    draft: str
