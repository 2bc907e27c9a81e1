"""All that differs between the two generations of OpenClaw, as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

SessionKind = Literal["main", "group", "cron", "subagent"]
PromptMode = Literal["full", "minimal", "none"]

# The user's layer, in the order in which it spends the total budget.
CONTEXT_FILES = (
    "AGENTS.md",
    "SOUL.md",
    "TOOLS.md",
    "IDENTITY.md",
    "USER.md",
    "HEARTBEAT.md",
    "BOOTSTRAP.md",
    "MEMORY.md",
)
PROJECT_CONTEXT = "Project Context"

_PERSONA = frozenset({"AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"})


@dataclass(frozen=True, kw_only=True)
class FileRules:
    injected: frozenset[str]
    # What a kind of session is limited to. A kind that is not named gets everything.
    by_kind: Mapping[SessionKind, frozenset[str]]
    # Absent, these leave no [MISSING] line.
    optional: frozenset[str]
    fallback_names: Mapping[str, str]
    # Written from a template by the next run if absent: before setup is complete, and after.
    seeded: frozenset[str]
    seeded_after_setup: frozenset[str]
    # BOOTSTRAP.md is injected only while setup is pending.
    retires_bootstrap: bool
    file_cap: int = 20_000
    lower_caps: Mapping[str, int]
    total_cap: int
    cut: Literal["fixed_shares", "fitted"]
    follows_inner_links: bool
    # A refused file becomes an [UNREADABLE] line, and not a [MISSING] one.
    names_refusals: bool
    # As links, these leave not even that line: the memory plugin vets where they lead.
    vetted: frozenset[str]
    # Blank lines are collapsed and line ends are normalised on the way to the model.
    tidies: bool
    # A session with a folder of its own gets that folder's AGENTS.md and skills too.
    reads_session_folder: bool


@dataclass(frozen=True, kw_only=True)
class SkillRules:
    depth: int
    folders_per_root: int
    # A BOM, or an unquoted colon in the description, is tolerated.
    forgiving: bool
    sorted_by_name: bool
    list_cap: int
    # Over the cap, descriptions are shortened before any skill is dropped.
    shortens: bool
    # The size of OpenClaw's own lines ahead of the list.
    preamble_chars: int
    plugins_folder: str
    links_plugin_skills: bool
    # Sources whose skill folders may be links to anywhere.
    unconfined: frozenset[str]
    custodian_and_workshop: bool
    personal_needs_default_state: bool


@dataclass(frozen=True, kw_only=True)
class Generation:
    name: str
    # Caps and the skill filter can be set per agent, and workspaces follow the state directory.
    per_agent_settings: bool
    workspaces_in_state: bool
    # The usual headings in order; a star marks those that the `minimal` mode leaves out.
    outline: str
    context_end: re.Pattern[str]
    redacts_traces: bool
    capture_entry: Mapping[str, object]
    files: FileRules
    skills: SkillRules

    def sections(self, mode: PromptMode) -> list[str]:
        names = [] if mode == "none" else self.outline.split("|")
        return [name.rstrip("*") for name in names if mode == "full" or not name.endswith("*")]


MARCH = Generation(
    name="2026.3",
    per_agent_settings=False,
    workspaces_in_state=False,
    outline=(
        "Tooling|Tool Call Style|Safety|OpenClaw CLI Quick Reference|Skills (mandatory)|"
        "Memory Recall*|OpenClaw Self-Update*|Workspace|Documentation*|Current Date & Time|"
        "Workspace Files (injected)|Reply Tags*|Messaging*|Project Context|Silent Replies*|"
        "Heartbeats*|Runtime"
    ),
    context_end=re.compile(r"\n## (?:Silent Replies|Runtime)\n"),
    redacts_traces=False,
    capture_entry={"enabled": True},
    files=FileRules(
        injected=frozenset(CONTEXT_FILES),
        by_kind={"subagent": _PERSONA | {"TOOLS.md"}, "cron": _PERSONA | {"TOOLS.md"}},
        optional=frozenset({"MEMORY.md"}),
        fallback_names={"MEMORY.md": "memory.md"},
        seeded=_PERSONA | {"TOOLS.md", "HEARTBEAT.md"},
        seeded_after_setup=_PERSONA | {"TOOLS.md", "HEARTBEAT.md"},
        retires_bootstrap=False,
        lower_caps={},
        total_cap=150_000,
        cut="fixed_shares",
        follows_inner_links=True,
        names_refusals=False,
        vetted=frozenset(),
        tidies=False,
        reads_session_folder=False,
    ),
    skills=SkillRules(
        depth=1,
        folders_per_root=200,
        forgiving=False,
        sorted_by_name=False,
        list_cap=30_000,
        shortens=False,
        preamble_chars=330,
        plugins_folder="extensions",
        links_plugin_skills=False,
        unconfined=frozenset(),
        custodian_and_workshop=False,
        personal_needs_default_state=False,
    ),
)

SEPTEMBER = Generation(
    name="2026.9",
    per_agent_settings=True,
    workspaces_in_state=True,
    outline=(
        "Tooling|Tool Call Style|Execution Bias*|Promised Work|Safety|Runtime Context|"
        "OpenClaw Control|Skills|Skill Workshop|Memory Recall*|Workspace|Documentation*|"
        "Workspace Files (injected)|Project Context|Temporal Context|Delegation*|"
        "Assistant Output Directives*|Silent Replies*|UI Presentation*|Messaging|Runtime"
    ),
    context_end=re.compile(r"\n<!-- /openclaw:attempt:STABLE -->"),
    redacts_traces=True,
    capture_entry={"enabled": True, "hooks": {"allowConversationAccess": True}},
    files=FileRules(
        injected=_PERSONA | {"BOOTSTRAP.md", "MEMORY.md"},
        by_kind={
            "subagent": frozenset({"AGENTS.md"}),
            "cron": _PERSONA,
            "group": _PERSONA | {"BOOTSTRAP.md"},
        },
        optional=frozenset({"USER.md", "MEMORY.md"}),
        fallback_names={},
        seeded=_PERSONA,
        seeded_after_setup=frozenset({"AGENTS.md"}),
        retires_bootstrap=True,
        lower_caps={"USER.md": 4_000},
        total_cap=60_000,
        cut="fitted",
        follows_inner_links=False,
        names_refusals=True,
        vetted=frozenset({"USER.md", "MEMORY.md"}),
        tidies=True,
        reads_session_folder=True,
    ),
    skills=SkillRules(
        depth=6,
        folders_per_root=300,
        forgiving=True,
        sorted_by_name=True,
        list_cap=18_000,
        shortens=True,
        preamble_chars=332,
        plugins_folder="dist/extensions",
        links_plugin_skills=True,
        unconfined=frozenset({"managed", "personal", "plugin"}),
        custodian_and_workshop=True,
        personal_needs_default_state=True,
    ),
)

GENERATIONS = (MARCH, SEPTEMBER)


def release(version: str) -> tuple[int, int] | None:
    """The year and month of a version such as 2026.9.6."""
    match = re.match(r"v?(\d{4})\.(\d{1,2})\b", version)
    return (int(match[1]), int(match[2])) if match else None


def nearest_generation(version: str) -> Generation:
    return MARCH if (release(version) or (2026, 9)) < (2026, 6) else SEPTEMBER


def is_known(version: str) -> bool:
    return any(release(version) == release(generation.name) for generation in GENERATIONS)


def session_kind(key: str, chat_type: object = None) -> SessionKind:
    rest = key.lower().split(":")[2:]
    if rest[:1] == ["subagent"]:
        return "subagent"
    if rest[:1] == ["cron"]:
        return "cron"
    shared = ("group", "channel")
    return "group" if chat_type in shared or any(word in shared for word in rest) else "main"


def default_mode(kind: SessionKind) -> PromptMode:
    return "minimal" if kind in ("subagent", "cron") else "full"
