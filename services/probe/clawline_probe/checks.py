"""Turning what was read into findings."""

import re
from collections.abc import Iterator

from clawline_probe.agent import Agent
from clawline_probe.controls import open_channels
from clawline_probe.findings import Finding
from clawline_probe.generations import CONTEXT_FILES, PROJECT_CONTEXT
from clawline_probe.harness import Harness
from clawline_probe.overlap import repeated_lines, similar_skills
from clawline_probe.project_context import ContextFile, Source
from clawline_probe.skill_search import Skill
from clawline_probe.tokens import count_tokens, tokens_for_size
from clawline_shared.redaction import secret_kinds
from clawline_shared.text import listed, one_line

_BROKEN = (
    *("bad_yaml", "unclosed", "no_front_matter", "no_description", "bom", "file_name"),
    *("too_deep", "too_large", "link_escapes", "unreadable"),
)
_HEAVY_SHARE = 0.25
_MOST_SECRETS = 20


def check_harness(harness: Harness) -> Iterator[Finding]:
    for file in harness.files:
        yield from _check_size(file, harness)
        yield from _check_presence(file, harness)
        if file.injected_chars and file.source.content and not file.source.from_template:
            yield from _check_text(file, file.source.content, harness)
    yield from repeated_lines(harness.files)
    yield from _check_skills(harness)
    yield from similar_skills(harness.listed_skills)
    yield from _check_run(harness)


def check_surroundings(agent: Agent) -> Iterator[Finding]:
    """Files that look as if they count, and do not."""
    workspace, install = agent.workspace, agent.install

    def stray(code: str, name: str, wanted: str, path: str) -> Finding:
        source = agent.read(name, path)
        values = {"name": name, "wanted": wanted, "version": agent.generation.name}
        return Finding(code, values, str(source.local), 1, count_tokens(source.content or ""))

    for name, wanted in workspace.miscased().items():
        retired = name == "memory.md" and not agent.generation.files.fallback_names
        code = "FILE_IGNORED" if retired else "FILE_WRONG_CASE"
        yield stray(code, name, wanted, str(workspace.path / name))
    own_folder = agent.paths.state / "agents" / agent.id
    for folder in (own_folder, own_folder / "agent", agent.paths.state):
        names = agent.disk.names(agent.paths.local(folder)) if folder != workspace.path else []
        for name in (name for name in names if name in CONTEXT_FILES):
            yield stray("FILE_MISPLACED", name, str(workspace.local), str(folder / name))
    if channels := open_channels(agent):
        yield Finding("OPEN_CHANNEL", {"names": listed(channels)}, str(install.config.path))
    if agent.paths.moves:
        yield Finding("STATE_MOVED", {"path": str(agent.paths.state)})


def _place(source: Source) -> str:
    return str(source.local or source.path)


def _check_size(file: ContextFile, harness: Harness) -> Iterator[Finding]:
    if not file.size_fault or file.source.refusal:
        return
    injected = (other for other in harness.files if other.injected_chars)
    spenders = sorted(injected, key=lambda other: -other.injected_chars)[:3]
    cap = harness.caps.of(file.name)
    values: dict[str, str | int] = {
        "name": file.name,
        "raw": file.raw_chars,
        "injected": file.injected_chars,
        "cap": cap,
        "reason": "fixed_cap" if cap == harness.caps.lower.get(file.name) else "raise_cap",
        "total": harness.caps.total,
        "spenders": ", ".join(f"{one.name} ({one.injected_chars:,})" for one in spenders) or "-",
        "lines": "?",
        "headings": "",
    }
    line, tokens = 1, tokens_for_size(file.raw_chars - file.injected_chars)
    if file.loss and file.loss.ranges:
        lines = harness.mask(file.source.content or "").split("\n")
        spans = [f"{a}" if a == b else f"{a}-{b}" for a, b in file.loss.ranges]
        headings = [
            one_line(lines[number - 1].lstrip("\ufeff"), 60) for number in file.loss.headings
        ]
        values["lines"] = listed(spans, 4)
        values["headings"] = f" ({listed(headings, 6)})" if headings else ""
        line, tokens = file.loss.ranges[0][0], file.loss.tokens
    elif file.size_fault == "FILE_NEAR_LIMIT":
        tokens = count_tokens(file.block) if file.block else tokens_for_size(file.raw_chars)
    yield Finding(file.size_fault, values, _place(file.source), line, tokens)


def _check_presence(file: ContextFile, harness: Harness) -> Iterator[Finding]:
    source, place = file.source, _place(file.source)
    name = {"name": file.name}
    if source.read_error:
        yield Finding("FILE_UNREADABLE", name | {"cause": source.read_error}, place)
    elif source.refusal and not file.left_out:
        yield Finding("FILE_REFUSED", name | {"cause": source.refusal}, place)
    elif file.left_out == "version" and file.raw_chars:
        values = name | {"version": harness.generation.name, "wanted": "AGENTS.md"}
        yield Finding("FILE_IGNORED", values, place, 1, count_tokens(source.content or ""))
    elif file.name == "BOOTSTRAP.md":
        if file.state in ("present", "cut"):
            yield Finding("BOOTSTRAP_PENDING", {}, place, 1, count_tokens(file.block or ""))
    elif file.entry and file.entry.missing and not source.from_template:
        yield Finding("FILE_MISSING", name, place, None, count_tokens(file.block or ""))


def _check_text(file: ContextFile, content: str, harness: Harness) -> Iterator[Finding]:
    place, name = _place(file.source), {"name": file.name}

    def line_of(offset: int) -> int:
        return content.count("\n", 0, offset) + 1

    if garbled := re.search("[\0\ufffd]", content):
        tokens = count_tokens(file.block or "")
        yield Finding("FILE_ENCODING", name, place, line_of(garbled.start()), tokens)
    own = "|".join(map(re.escape, ("Silent Replies", "Tooling", "Runtime", PROJECT_CONTEXT)))
    if clash := re.search(rf"^##? (?:{own})\r?$", content, re.MULTILINE):
        values = name | {"heading": clash[0].strip()}
        yield Finding("HEADING_COLLISION", values, place, line_of(clash.start()), 0)
    lines = content.split("\n")
    pairs = enumerate(zip(lines, harness.mask.whole_secrets(content).split("\n"), strict=True), 1)
    # The body of a private key is masked to blank lines, and is part of the finding above it.
    secret = [number for number, (line, masked) in pairs if masked and masked != line]
    for number in secret[:_MOST_SECRETS]:
        kinds = secret_kinds(lines[number - 1])
        code, tokens = "SECRET" if kinds else "SECRET_LIKE", count_tokens(lines[number - 1])
        yield Finding(code, name | {"kind": ", ".join(kinds)}, place, number, tokens)


def _check_skills(harness: Harness) -> Iterator[Finding]:
    def about(code: str, skill: Skill) -> Finding:
        values = {"name": skill.name, "reason": skill.absent or "", "detail": skill.detail}
        tokens = count_tokens(f"{skill.name} {skill.description}")
        return Finding(code, values, str(skill.local), skill.line or 1, tokens)

    own = [skill for skill in harness.absent_skills if not skill.shipped]
    for skill in own:
        if skill.absent in _BROKEN:
            yield about("SKILL_BROKEN", skill)
        elif skill.absent == "shadowed":
            yield about("SKILL_SHADOWED", skill)
        elif (skill.absent or "").startswith("needs_"):
            yield about("SKILL_UNMET", skill)
    if over := [s for s in harness.absent_skills if s.absent in ("list_limit", "source_limit")]:
        names = listed([skill.name for skill in over], 5)
        tokens = count_tokens(" ".join(f"{skill.name} {skill.description}" for skill in over))
        values: dict[str, str | int] = {"count": len(over), "names": names}
        yield Finding("SKILLS_OVER_LIMIT", values, str(over[0].local), 1, tokens)
    shortened = [
        one.skill
        for one in harness.listed_skills
        if one.listing
        and one.listing.description != one.skill.description
        and (one.listing.description or "...").endswith("...")
    ]
    if shortened:
        yield Finding("SKILLS_SHORTENED", {"count": len(shortened)})
    for one in harness.listed_skills:
        description = one.skill.description
        if not one.skill.shipped and (kinds := secret_kinds(description)):
            values = {"name": one.skill.name, "kind": ", ".join(kinds)}
            yield Finding("SECRET", values, str(one.skill.local), 1, count_tokens(description))


def _check_run(harness: Harness) -> Iterator[Finding]:
    session, report = harness.session, harness.report
    if report and report.tools_are_heavy:
        _, tokens = harness.size("tools_schema") or (0, 0)
        largest = sorted(report.tools.entries, key=lambda tool: -tool.payload_chars)[:3]
        names = ", ".join(tool.name for tool in largest)
        yield Finding(
            "TOOLS_HEAVY", {"count": len(report.tools.entries), "names": names}, tokens=tokens
        )
    window = harness.context_tokens
    if window and harness.tokens > window * _HEAVY_SHARE:
        share = {"percent": round(100 * harness.tokens / window), "window": window}
        yield Finding("CONTEXT_HEAVY", share, tokens=harness.tokens)
    if harness.changes:
        first = harness.changes[0].local
        names = listed([change.name for change in harness.changes], 6)
        yield Finding("STALE", {"names": names}, str(first) if first else None)
    if broken := harness.prefix_break:
        file = next((file for file in harness.files if file.source.path == broken.part), None)
        values: dict[str, str | int] = {
            "name": file.name if file else broken.part,
            "line": broken.line,
        }
        place, line = (_place(file.source), broken.line) if file else (None, None)
        yield Finding("CACHE_BREAK", values, place, line, broken.tokens_after)
    if session.error_message or session.stop_reason in ("error", "length"):
        cause = one_line(harness.mask(session.error_message or f"stopReason {session.stop_reason}"))
        yield Finding("RUN_FAILED", {"cause": cause})
    if session.report_error:
        yield Finding("REPORT_UNREADABLE", {"cause": session.report_error})
    elif not session.report:
        yield Finding("NO_REPORT")
