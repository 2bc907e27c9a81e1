"""Which parts of the Gateway's history may be shown. What is not named here is dropped."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from clawline_agent_runner.openclaw.gateway import Frame
from clawline_shared.contracts.conversations import TEXT_LIMIT, MessageKind
from clawline_shared.public_text import Masker
from clawline_shared.text import abridge

# Code sends a message under an idempotency key that starts with its workflow's id.
_SENT_BY_CODE = "wf-"
_WORKFLOW = re.compile(r"wf-[0-9a-f]{1,20}(?=-)")
_REPAIR_TURN = re.compile(r"wf-.*-turn(?!1:)\d+:user")

# Some models write thinking and tool calls into their text, between tags like these.
_PRIVATE_TAG = re.compile(
    r"<(/?)(?:\w{1,20}:)?"
    r"(?:think|thinking|thought|reasoning|(?:tool|function)_(?:call|result|response|use)s?)"
    r"(?:[ \t][^<>\n]{0,200})?>",
    re.I,
)


@dataclass(frozen=True)
class Said:
    role: Literal["user", "assistant"]
    kind: MessageKind
    text: str


REPAIR = Said("user", "repair", "The result was not accepted. Clawline asked for a repair.")


def allowed(row: Frame, mask: Masker, *, with_person: bool) -> Said | None:
    """`with_person` is false in a worker's session, where each user turn is a dispatch."""
    if row.get("provenance") and row["provenance"].get("kind") != "external_user":
        return None
    key = str(row.get("idempotencyKey", ""))
    match row.get("role"):
        case "assistant" if row.get("stopReason") == "error":
            return Said("assistant", "failure", "The model call failed.")
        case "assistant":
            return _words("assistant", mask(_without_private_parts(text_of(row))))
        case "user" if not with_person and _REPAIR_TURN.fullmatch(key):
            return REPAIR
        case "user" if with_person and key.startswith(_SENT_BY_CODE):
            workflow = found[0] if (found := _WORKFLOW.match(key)) else "a workflow"
            return Said("user", "wake", f"Clawline asked the Manager about {workflow}.")
        case "user" if with_person:
            return _words("user", mask(text_of(row)))
    return None


def task_summary(phase: str, title: str, request: str, mask: Masker) -> Said:
    """What stands in for a dispatch, which holds instructions, paths and the ticket."""
    return Said("user", "task", _fitted(f"{phase} · {mask(title)}\n\n{mask(request)}"))


def draft_of(text_so_far: str, mask: Masker) -> str:
    """Finished lines only: the line being written may end in the first half of a secret."""
    finished = text_so_far[:TEXT_LIMIT].rpartition("\n")[0]
    return _fitted(mask(_without_private_parts(finished)))


def text_of(row: Frame) -> str:
    content: Any = row.get("content")
    if isinstance(content, str):
        return content
    # Joined with nothing between, so that a secret that spans two blocks is found.
    return "".join(
        block["text"]
        for block in (content if isinstance(content, list) else [])
        if isinstance(block, dict) and block.get("type") == "text"
        if isinstance(block.get("text"), str)
    )


def _words(role: Literal["user", "assistant"], text: str) -> Said | None:
    return Said(role, "words", _fitted(text)) if text.strip() else None


def _fitted(masked: str) -> str:
    return abridge(masked.strip(), TEXT_LIMIT)


def _without_private_parts(text: str) -> str:
    """An unclosed tag hides the rest. A closing tag with no opening one hides what came before."""
    kept, start, depth = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            if not depth:
                kept.append(text[start : tag.start()])
            depth += 1
        elif depth:
            depth -= 1
        else:
            kept.clear()
        start = tag.end()
    return "".join(kept) + ("" if depth else text[start:])
