"""A task's brief: all that the agent needs, in one message of bounded size."""

import asyncio
import json
from typing import Any

from clawline_agent_runner.folder import RunFolder
from clawline_agent_runner.repo_map import repository_map
from clawline_shared.blobs import Blobs
from clawline_shared.contracts.evidence import WITH_SERVICES
from clawline_shared.contracts.jobs import Section, Turn
from clawline_shared.contracts.outputs import CONTRACTS, QUESTION, schema_of
from clawline_shared.git import decode
from clawline_shared.layout import INPUT, REPO, STAGING
from clawline_shared.mirror import Mirror
from clawline_shared.text import abridge, fenced, listed

# In characters. A brief is read again in every model call of its run, so its size is a cost.
INLINE_LIMIT = 48_000
_SECTION_LIMIT = 24_000
_LOG_LIMIT = 8_000
_SUMMARY_LIMIT = 3_000
_MAP_LIMIT = 6_000


async def write_brief(folder: RunFolder, blobs: Blobs, turn: Turn) -> str:
    """Put every section into `input/`, and give the brief, which holds those that fit."""
    assignment, mirror = turn.assignment, folder.mirror
    contract = CONTRACTS[assignment.duty]
    sections = list(assignment.sections)
    # From a commit that a person vouches for: no agent writes the next agent's instructions.
    if guide := await mirror.read(turn.environment.setup_commit, "AGENTS.md"):
        text = guide.decode("utf-8-sig", errors="replace")
        sections.append(Section(title="The repository's AGENTS.md", filename="guide.md", text=text))

    parts, room = [], INLINE_LIMIT
    for section in sections:
        text = await _content(section, mirror, blobs)
        await asyncio.to_thread(folder.give, section.filename, text)
        limit = _LOG_LIMIT if section.filename.endswith(".log") else _SECTION_LIMIT
        heading = f"## {section.title}"
        if len(text) > min(limit, max(room, _SUMMARY_LIMIT)):
            heading += (
                f"\nA summary. All {len(text):,} characters are in {INPUT}/{section.filename}."
            )
            text = await _summary(section, text, mirror)
        room -= len(text)
        parts.append(f"{heading}\n{fenced(text or '(empty)')}")

    paths = await mirror.paths(assignment.commit)
    about = " ".join([turn.title, *(section.text or "" for section in sections[:1])])
    files = await asyncio.to_thread(repository_map, paths, about, _MAP_LIMIT)
    project = turn.environment.project
    facts = [
        f"The host tests with: {project.test}",
        *(f"Its {name} check must pass too: {command}" for name, command in project.checks.items()),
        f"{REPO}/ is yours to change." if contract.writes else f"{REPO}/ is read-only for you.",
    ]
    if project.directory:
        facts.append(f"The project is in {REPO}/{project.directory}/. Run its commands there.")
    if project.services:
        facts.append(
            f"Its tests need {', '.join(project.services)}, which run only for a shell command "
            f"such as: {WITH_SERVICES} {project.test}"
        )
    if contract.writes and project.submodules:
        facts.append(f"Changes inside submodules are dropped: {listed(list(project.submodules))}")
    if contract.writes:
        facts.append(
            "A new build/, dist/ or target/ is not committed unless .gitignore has !name/."
        )
    if contract.writes and project.protected:
        facts.append(f"You may not change: {' '.join(project.protected)}")
    brief = [
        f"# Task: {turn.title}\n{assignment.instructions}",
        *parts,
        "\n".join([f"## The repository, in {REPO}/", *facts, fenced(files)]),
        _contract(turn),
    ]
    return "\n\n".join(brief).encode(errors="replace").decode()


def repair_brief(turn: Turn) -> str:
    return (
        f"# Not accepted\n{turn.repair}\n\n"
        f"Mend that, make sure that your files in {STAGING}/ are whole and right, and stop. "
        "Text in your reply is never read as a result."
    )


async def _content(section: Section, mirror: Mirror, blobs: Blobs) -> str:
    if section.diff:
        return decode(await mirror.git("diff-tree", "-p", "-M", *section.diff))
    return decode(blobs.read(section.blob)) if section.blob else section.text or ""


async def _summary(section: Section, text: str, mirror: Mirror) -> str:
    if section.diff:
        text = decode(await mirror.git("diff-tree", "-r", "-M", "--stat=120", *section.diff))
    return abridge(text, _LOG_LIMIT if section.filename.endswith(".log") else _SUMMARY_LIMIT)


def _contract(turn: Turn) -> str:
    lines = ["## Your result"]
    for name, model in CONTRACTS[turn.assignment.duty].files.items():
        shape = "one JSON object on each line" if name.endswith(".jsonl") else "one JSON object"
        schema = json.dumps(_lean(schema_of(model)), separators=(",", ":"))
        lines.append(f"Write {STAGING}/{name}, {shape}, valid for this schema:\n{schema}")
    lines.append(
        f"Only if you cannot go on without a person, write {STAGING}/{QUESTION} instead: "
        '{"question":"…"}\nThen stop. Text in your reply is never read as a result.'
    )
    return "\n".join(lines)


def _lean(schema: Any) -> Any:
    """Leave out what no sensible answer could break."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _lean(value)
        for key, value in schema.items()
        if (key, value) not in (("pattern", r"\S"), ("maxLength", 20_000))
        and not (key == "title" and isinstance(value, str))
    }
