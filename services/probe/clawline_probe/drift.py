"""What has changed since a run, so that its record no longer tells what the next one gets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import unescape
from pathlib import Path

from clawline_probe import javascript as js
from clawline_probe.agent import Agent, Forecast
from clawline_probe.project_context import ContextFile, as_sent, replay_files
from clawline_probe.report import Report
from clawline_probe.sessions import Session
from clawline_probe.skill_list import parse_list
from clawline_probe.skill_search import Skill

# Copying a state directory gives every file a new time, in no set order.
_COPY_MS = 60_000
# Whether these hold depends on the Gateway's environment, which the probe may not share.
_BY_ENVIRONMENT = ("needs_os", "needs_program", "needs_any_program", "needs_variable")


@dataclass(frozen=True)
class Change:
    name: str
    local: Path | None = None


def recorded_files(agent: Agent, report: Report) -> list[ContextFile]:
    entries = report.injected_workspace_files
    recorded = ((entry, agent.read(entry.name, entry.path)) for entry in entries)
    return replay_files(recorded, report.generation.files, report.caps)


def changes_since(
    agent: Agent, session: Session, files: list[ContextFile], exact_texts: Mapping[str, str]
) -> list[Change] | None:
    """None if that cannot be told. `exact_texts` has each file's recorded text, by path."""
    report = session.report
    if not report or not agent.workspace.exists:
        return None
    since = report.generated_at
    if agent.paths.moves:
        copied = agent.disk.saved_ms(agent.install.store_path(agent.id)) or 0
        since = max(since, copied + _COPY_MS)
    changes = [
        Change(path.name, path)
        for path in agent.install.config.files
        if (agent.disk.saved_ms(path) or 0) > since
    ]
    if report.generation is not agent.generation:
        changes.append(Change(f"OpenClaw {agent.install.version or agent.generation.name}"))
    elif report.caps != agent.caps and not agent.install.config.findings:
        changes.append(Change(agent.install.config.path.name, agent.install.config.path))
    if report.system_prompt.chars:
        forecast = agent.forecast(session.kind, session.folder)
        changes += _changed_files(files, forecast, report, exact_texts, since)
        changes += _changed_skills(agent, session, report, forecast, since)
    return list(dict.fromkeys(changes))


def _changed_files(
    files: list[ContextFile],
    forecast: Forecast,
    report: Report,
    exact_texts: Mapping[str, str],
    since: int,
) -> Iterator[Change]:
    rules = report.generation.files
    for file in files:
        source, recorded = file.source, exact_texts.get(file.source.path)
        if source.read_error or not (source.local and source.local.parent.is_dir()):
            continue
        if file.block is None or (file.entry and file.entry.missing and source.content is not None):
            changed = True
        elif recorded is not None:
            changed = as_sent(recorded, rules) != as_sent(file.block, rules)
        else:
            changed = (source.saved_ms or 0) > since
        if changed:
            yield Change(file.name, source.local)
    then = {file.source.path for file in files}
    for file in forecast.files if files else []:
        is_new = file.entry and file.entry.raw_chars and file.source.path not in then
        if is_new and not file.source.from_template:
            yield Change(file.name, file.source.local)


def _changed_skills(
    agent: Agent, session: Session, report: Report, forecast: Forecast, since: int
) -> Iterator[Change]:
    def saved_since(skill: Skill) -> bool:
        return (skill.saved_ms or 0) > since

    names = {unescape(entry.name) for entry in report.skills.entries}
    own = [skill for skill in forecast.skills if not skill.shipped]
    located = {agent.paths.abbreviate(skill.path): skill for skill in own if skill.path}
    for listing in parse_list(session.skills_prompt):
        skill = located.get(listing.location)
        if skill is None:
            path = agent.paths.expand(listing.location)
            is_own = path.is_relative_to(agent.workspace.path) or path.is_relative_to(
                agent.paths.state / "skills"
            )
            if is_own and not agent.disk.status(agent.paths.local(path)):
                yield Change(listing.name)
            continue
        described = js.squeeze(listing.description or "").removesuffix("...")
        now = js.squeeze(skill.description)
        same = now.startswith(described) if described != listing.description else now == described
        lost = skill.absent not in (None, "list_limit", *_BY_ENVIRONMENT)
        if lost or not same or saved_since(skill):
            yield Change(listing.name, skill.local)
    # Near a limit, which skills fit depends on bundled ones that may not be found here.
    crowded = any(skill.absent == "list_limit" for skill in forecast.skills)
    for skill in own:
        certain = not crowded and not {"requires", "os"} & skill.metadata.keys()
        if not skill.absent and skill.name not in names and (certain or saved_since(skill)):
            yield Change(skill.name, skill.local)
