"""Putting one harness together from an install: recorded if there is a report, else predicted."""

from collections.abc import Iterator
from dataclasses import replace
from html import unescape

from clawline_probe import javascript as js
from clawline_probe.agent import Agent, Forecast
from clawline_probe.checks import check_harness, check_surroundings
from clawline_probe.controls import read_controls
from clawline_probe.drift import changes_since, recorded_files
from clawline_probe.findings import Finding, worst_first
from clawline_probe.generations import PromptMode, default_mode
from clawline_probe.harness import Harness, ListedSkill
from clawline_probe.layers import SKILLS_LIST, Part, rebuild, split_recorded, tool_parts
from clawline_probe.masking import Masker
from clawline_probe.prefix import find_break
from clawline_probe.project_context import ContextFile
from clawline_probe.purpose import find_purpose
from clawline_probe.recordings import Recording, find_recordings
from clawline_probe.report import Report
from clawline_probe.selection import Selection
from clawline_probe.sessions import Session
from clawline_probe.skill_list import (
    CLOSING,
    OPENING,
    Listing,
    fit_to_context,
    parse_list,
    render_list,
)
from clawline_probe.skill_search import Skill
from clawline_shared.errors import ClawlineError

# In the `none` mode the prompt is a line or two.
_BARE_PROMPT_CHARS = 500


def analyse(agent: Agent, session: Session, selection: Selection) -> Harness:
    install, workspace = agent.install, agent.workspace
    forecast = agent.forecast(session.kind, session.folder)
    if session.report and not selection.predict:
        harness = _recorded(agent, session, session.report, forecast)
    else:
        harness = predicted(agent, session, forecast, selection.mode or default_mode(session.kind))
    harness.workspace_map = workspace.map()
    harness.controls = read_controls(agent)
    harness.purpose = find_purpose(harness.files)
    harness.mask = Masker(install.config.secrets, harness.files)
    harness.private_paths = {
        str(place): label
        for label, places in (
            ("<workspace>", (workspace.path, workspace.local)),
            ("<state>", (agent.paths.state, install.state)),
            ("~", (agent.paths.home, install.target.home)),
        )
        for place in places
        if len(place.parts) > 1
    }
    findings = [*check_harness(harness), *check_surroundings(agent), *_gaps(agent, harness)]
    harness.findings = worst_first([*install.findings, *findings])
    return harness


def _gaps(agent: Agent, harness: Harness) -> Iterator[Finding]:
    if not agent.workspace.exists and (agent.install.target.workspace or harness.session.entry):
        yield Finding("WORKSPACE_MISSING", {"path": str(agent.workspace.local)})
    if not agent.package and not harness.report:
        yield Finding("BUNDLED_UNKNOWN", {"version": agent.generation.name})


def predicted(agent: Agent, session: Session, forecast: Forecast, mode: PromptMode) -> Harness:
    files, listings = forecast.files, forecast.listings
    if mode == "none":
        files, listings = [ContextFile(file.source, left_out="mode_none") for file in files], []
    skills = {skill.name: skill for skill in forecast.skills if not skill.absent}
    return Harness(
        agent_id=agent.id,
        agents=agent.install.agent_ids,
        session=session,
        generation=agent.generation,
        version=agent.install.version,
        mode=mode,
        caps=agent.caps,
        files=files,
        listed_skills=[ListedSkill(skills[s.name], js.length(s.block), s) for s in listings],
        absent_skills=[skill for skill in forecast.skills if skill.absent],
        parts=rebuild(files, skills_part(listings), agent.generation, mode, None),
        report=None,
        model=agent.model or None,
        context_tokens=agent.context_tokens,
        workspace=str(agent.workspace.path),
        state=agent.install.state,
    )


def skills_part(listings: list[Listing], report: Report | None = None) -> Part:
    if listings or not report or not report.skills.entries:
        text = f"\n{render_list(listings)}" if listings else ""
        return Part("skills", SKILLS_LIST, js.length(text), text)
    blocks = sum(entry.block_chars + len("  \n") for entry in report.skills.entries)
    return Part("skills", SKILLS_LIST, blocks + len(f"\n{OPENING}\n{CLOSING}"))


def recorded_mode(session: Session, report: Report, recording: Recording | None) -> PromptMode:
    """A caller can ask for `minimal` in any session, and only the text shows that."""
    if report.system_prompt.chars < _BARE_PROMPT_CHARS:
        return "none"
    if recording:
        own_text = recording.text.partition("\n# Project Context\n")[0]
        return "full" if "\n## Documentation\n" in own_text else "minimal"
    return default_mode(session.kind)


def _recorded(agent: Agent, session: Session, report: Report, forecast: Forecast) -> Harness:
    try:
        recording, previous = find_recordings(agent, session)
    except ClawlineError as error:
        agent.install.unreadable(agent.install.store_path(agent.id), error)
        recording = previous = None
    files = recorded_files(agent, report)
    mode = recorded_mode(session, report, recording)
    if recording:
        parts = split_recorded(recording.text, files, report)
        listings = parse_list("".join(part.text or "" for part in parts if part.layer == "skills"))
    else:
        listings = [] if mode == "none" else _listings_in_snapshot(session, report, forecast)
        skills = skills_part(listings, report)
        parts = rebuild(files, skills, report.generation, mode, report.system_prompt.chars)
    texts = {
        part.name: part.text.split("\n", 2)[-1]
        for part in parts
        if part.layer == "workspace" and part.text and recording and recording.exact
    }
    listed_skills, absent_skills = match_skills(report, listings, forecast.skills)
    return replace(
        predicted(agent, session, Forecast([], [], []), mode),
        report=report,
        recording=recording,
        caps=report.caps,
        files=[*files, *_not_in_run(files, forecast, mode)],
        listed_skills=[] if mode == "none" else listed_skills,
        absent_skills=absent_skills,
        parts=[*tool_parts(report.tools.entries, recording.tools if recording else {}), *parts],
        model=report.model,
        context_tokens=session.context_tokens or agent.context_tokens,
        workspace=report.workspace_dir,
        changes=changes_since(agent, session, files, texts),
        prefix_break=find_break(previous.text, parts) if previous else None,
    )


def _not_in_run(
    files: list[ContextFile], forecast: Forecast, mode: PromptMode
) -> Iterator[ContextFile]:
    seen = {file.name.lower() for file in files}
    for file in forecast.files:
        if file.name.lower() not in seen:
            source = file.source
            if source.from_template:
                source = replace(source, content=None, from_template=False)
            otherwise = "mode_none" if mode == "none" else "not_in_run"
            yield ContextFile(source, left_out=otherwise if file.entry else file.left_out)


def _listings_in_snapshot(session: Session, report: Report, forecast: Forecast) -> list[Listing]:
    """The first list that has the report's sizes. The snapshot predates any last shortening."""
    saved = parse_list(session.skills_prompt)
    around = js.length(session.skills_prompt) - js.length(render_list(saved))
    candidates = [saved, forecast.listings]
    if session.context_tokens:
        candidates.insert(1, fit_to_context(saved, around, session.context_tokens))
    sizes = [entry.block_chars for entry in report.skills.entries]
    return next((one for one in candidates if [js.length(s.block) for s in one] == sizes), [])


def match_skills(
    report: Report, listings: list[Listing], found: list[Skill]
) -> tuple[list[ListedSkill], list[Skill]]:
    """The report says which were listed. What is on disk says why the others were not."""
    by_name = {listing.name: listing for listing in listings}
    on_disk: dict[str, Skill] = {}
    for skill in found:
        on_disk.setdefault(skill.name, skill)
    listed_skills = []
    for entry in report.skills.entries:
        name = unescape(entry.name)
        listing = by_name.get(name)
        description = (listing.description or "") if listing else ""
        skill = on_disk.get(name) or Skill(name, "unknown", description=description)
        listed_skills.append(ListedSkill(skill, entry.block_chars, listing))
    used = {id(one.skill) for one in listed_skills}
    rest = (skill for skill in found if id(skill) not in used)
    return listed_skills, [skill if skill.absent else skill.without("not_in_run") for skill in rest]
