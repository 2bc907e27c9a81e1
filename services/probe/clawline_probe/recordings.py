"""Prompt text that OpenClaw wrote down: by capture, in the trajectory, or in the cache trace."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from clawline_probe import javascript as js
from clawline_probe.agent import Agent
from clawline_probe.loose import at, count_at, list_at, record, text_at
from clawline_probe.report import Report
from clawline_probe.sessions import Session

CAPTURE_FOLDER = Path("logs", "clawline-capture")
CAPTURE_FORMAT = 1

_CAPTURE_BYTES = 32 * 1024 * 1024
_TRACE_TAIL_BYTES = 32 * 1024 * 1024
_MOST_PER_SOURCE = 8
# A prompt is written down just after its report is made.
_SAME_RUN_MS = range(-1_000, 120_000)


@dataclass(frozen=True)
class Recording:
    origin: str
    at_ms: int
    text: str
    # False where OpenClaw may have hidden secrets in it, or changed its line ends.
    exact: bool
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    verified: bool = False


def find_recordings(agent: Agent, session: Session) -> tuple[Recording | None, Recording | None]:
    """The prompt of the run that the report describes, and that of the run before it."""
    if not session.report or not session.id:
        return None, None
    report = session.report
    sources = (_captured, _in_trajectory, _in_cache_trace)
    found = list(chain.from_iterable(source(agent, session) for source in sources))
    found.sort(key=lambda one: (not one.exact, abs(one.at_ms - report.generated_at)))
    proven = (replace(one, exact=True, verified=True) for one in found if _has_hash(one, report))
    current = next(proven, None) or next((one for one in found if _is_of_run(one, report)), None)
    if not current:
        return None, None
    began = min(current.at_ms, report.generated_at)
    earlier = [one for one in found if one.origin == current.origin and one.at_ms < began]
    return current, max(earlier, key=lambda one: one.at_ms, default=None)


def _has_hash(recording: Recording, report: Report) -> bool:
    data = js.replace_half_pairs(recording.text, "\ufffd").encode()
    return hashlib.sha256(data).hexdigest() == report.system_prompt.hash


def _is_of_run(recording: Recording, report: Report) -> bool:
    """Redaction and CRLF break the hash, and 2026.3 has none, so time and size must agree."""
    expected = report.system_prompt.chars
    slack = expected // 20 if report.system_prompt.hash else 0
    in_time = recording.at_ms - report.generated_at in _SAME_RUN_MS
    return in_time and abs(js.length(recording.text) - expected) <= slack


def _captured(agent: Agent, session: Session) -> Iterator[Recording]:
    folder = agent.install.state / CAPTURE_FOLDER
    ending = f"-{re.sub(r'[^A-Za-z0-9-]', '_', session.id)}.json"
    names = [name for name in agent.disk.names(folder) if name.endswith(ending)]
    for name in names[-_MOST_PER_SOURCE:]:
        try:
            capture = record(agent.disk.read(folder / name, _CAPTURE_BYTES))
        except OSError:
            continue
        if capture.get("format") == CAPTURE_FORMAT and isinstance(capture.get("systemPrompt"), str):
            tools = {text_at(tool, "name"): tool for tool in list_at(capture, "tools")}
            when = count_at(capture, "at") or 0
            yield Recording("capture", when, capture["systemPrompt"], True, tools)


def _in_trajectory(agent: Agent, session: Session) -> Iterator[Recording]:
    for event in agent.install.store(agent.id).compiled_prompts(session.id):
        yield from _traced("trajectory", event, at(event, "data", "systemPrompt"), session)


def _in_cache_trace(agent: Agent, session: Session) -> Iterator[Recording]:
    named = text_at(agent.install.config.values, "diagnostics", "cacheTrace", "filePath")
    path = agent.install.state / "logs" / "cache-trace.jsonl"
    if named:
        path = agent.paths.local(agent.paths.expand(named))
    marks = (b'"stage":"session:loaded"', session.id.encode(errors="replace"))
    lines = agent.disk.last_lines(path, _TRACE_TAIL_BYTES)
    wanted = [line for line in lines if all(mark in line[:2_000] for mark in marks)]
    for event in map(record, wanted[-_MOST_PER_SOURCE:]):
        yield from _traced("cache-trace", event, event.get("system"), session)


def _traced(origin: str, event: object, text: object, session: Session) -> Iterator[Recording]:
    """An oversized prompt is replaced by a stub, which is no text or one line of it."""
    if not isinstance(text, str) or "\n" not in text or not session.report:
        return
    try:
        at_ms = round(datetime.fromisoformat(text_at(event, "ts")).timestamp() * 1000)
    except ValueError:
        return
    restored = text.replace("sessionId=<redacted>", f"sessionId={session.id}")
    yield Recording(origin, at_ms, restored, not session.report.generation.redacts_traces)
