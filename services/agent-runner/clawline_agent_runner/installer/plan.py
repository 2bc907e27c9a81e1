"""Compares an install with what Clawline needs. Nothing here writes."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from clawline_agent_runner.installer import wanted
from clawline_agent_runner.installer.config_files import ConfigFiles, value_at
from clawline_agent_runner.openclaw.config import config_file
from clawline_agent_runner.openclaw.routes import routes
from clawline_agent_runner.rules import rules_of
from clawline_shared.contracts.core import Agent
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

Action = Literal["ADD", "KEEP", "UPDATE", "CONFLICT", "REMOVE"]
CURE = "Run `clawline agents install --apply`, then resume."


@dataclass(frozen=True)
class Item:
    """An agent, or a Gateway-wide key."""

    action: Action
    name: str
    why: str = ""
    keys: wanted.Keys = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)


def open_config(settings: Settings) -> ConfigFiles:
    path = config_file(settings)
    if settings.gateway_url and not path.is_file():
        raise ClawlineError(
            "NO_OPENCLAW_CONFIG", f"{path} does not exist. Set OPENCLAW_STATE_DIR to the Gateway's."
        )
    return ConfigFiles(path)


def compare(
    settings: Settings, config: dict[str, Any], agents: Sequence[Agent], ours: set[tuple[str, ...]]
) -> list[Item]:
    """`ours` are the Gateway-wide keys that an earlier install added, and so may change."""
    routed = routes(settings.variables())
    items = [
        _agent_item(agent, wanted.agent_keys(agent, routed[agent], settings), settings, config)
        for agent in agents
    ]
    keys = wanted.server_keys(settings)
    if not settings.gateway_url:
        keys = wanted.dedicated_keys(settings, routed) | keys
        ours = set(keys)
    for path, value in keys.items():
        found, name = value_at(config, path), ".".join(path)
        if found == value:
            items.append(Item("KEEP", name))
        elif found is None or path in ours:
            items.append(Item("ADD" if found is None else "UPDATE", name, keys={path: value}))
        else:
            items.append(Item("CONFLICT", name, "it has another value. Rename or remove yours"))
    return [*items, *obstacles(config, agents)]


def drift(settings: Settings, agents: Sequence[Agent]) -> list[Item]:
    items = compare(settings, open_config(settings).values, agents, set())
    return [item for item in items if item.action != "KEEP"]


def describe_drift(items: list[Item]) -> str:
    first = items[0]
    what = "is not installed" if first.action == "ADD" else f"differs: {first.why or 'its value'}"
    return f"In OpenClaw, {first.name} {what}. {CURE}"


def has_owners(config: dict[str, Any]) -> bool:
    """False of an install whose only agent gets every duty without being named."""
    marked = any(entry.get("default") for entry in _entries(config).values())
    return marked or bool(value_at(config, ("agents", "ownership")))


def _entries(config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    found = value_at(config, ("agents", "entries"))
    entries = found.items() if isinstance(found, dict) else ()
    return {name: entry for name, entry in entries if isinstance(entry, dict)}


def is_ours(agent: Agent, settings: Settings, config: dict[str, Any]) -> bool:
    workspace = value_at(config, (*wanted.entry_path(agent), "workspace"))
    # A dedicated install has nobody else's agents, even after its home was moved.
    moved = workspace and not settings.gateway_url
    return bool(moved) or workspace == str(wanted.workspace_of(agent, settings))


def _agent_item(
    agent: Agent, keys: wanted.Keys, settings: Settings, config: dict[str, Any]
) -> Item:
    workspace = wanted.workspace_of(agent, settings)
    entries = _entries(config)
    for name, entry in entries.items():
        if name.lower() == agent and (name != agent or not is_ours(agent, settings, config)):
            return Item("CONFLICT", agent, "another agent has this name. Rename that one")
        theirs = value_at(entry, ["workspace"])
        if name != agent and isinstance(theirs, str) and Path(theirs).expanduser() == workspace:
            return Item("CONFLICT", agent, f"its folder is the workspace of {name}")
    if agent not in entries and value_at(config, wanted.provider_path(agent)):
        return Item("CONFLICT", agent, f"{'.'.join(wanted.provider_path(agent))} is taken")

    # Where these are absent, OpenClaw writes a persona and a first-run ritual of its own.
    files = {workspace / name: "" for name in ("SOUL.md", "IDENTITY.md", "USER.md")}
    files[workspace / "AGENTS.md"] = rules_of(agent, settings)
    if agent not in entries:
        return Item("ADD", agent, keys=keys, files=files)
    keys = {path: value for path, value in keys.items() if value_at(config, path) != value}
    files = {
        path: text
        for path, text in files.items()
        if not path.is_file() or path.read_bytes() != text.encode()
    }
    differing = ["rules"] * bool(files)
    for path, value in keys.items():
        found = value_at(config, path)
        if path == wanted.provider_path(agent):
            differing.append("provider or limits")
        else:
            differing += [key for key in found | value if found.get(key) != value.get(key)]
    return Item("UPDATE" if differing else "KEEP", agent, ", ".join(differing), keys, files)


def obstacles(config: dict[str, Any], agents: Sequence[Agent]) -> Iterator[Item]:
    """Gateway-wide settings that no agent's own can override."""
    if value_at(config, ("agents", "list")):
        yield Item("CONFLICT", "agents.list", "it is an old format. Run `openclaw doctor --fix`")
    beat, entries = value_at(config, ("agents", "defaults", "heartbeat")), _entries(config)
    # A block on one of our agents would stop the heartbeats of all those that have none.
    aimed = any("heartbeat" in entry for entry in entries.values())
    if (
        has_owners(config)
        and beat is not None
        and not aimed
        and not beat.get("agentId")
        and beat.get("every") != "0m"
    ):
        why = "it would wake our agents too. Give each of your agents `heartbeat: {}`"
        yield Item("CONFLICT", "agents.defaults.heartbeat", why)
    groups = {"group:fs": "read write edit", "bundle-mcp": "*__*", "group:plugins": "*__*"}

    def matches(tool: str, names: list[str]) -> bool:
        patterns = " ".join(groups.get(str(name).lower(), str(name).lower()) for name in names)
        return any(fnmatch.fnmatchcase(tool, pattern) for pattern in patterns.split())

    allowed, denied = (value_at(config, ("tools", key)) or [] for key in ("allow", "deny"))
    needed = sorted({tool for agent in agents for tool in wanted.tools_of(agent)})
    if lost := [tool for tool in needed if allowed and not matches(tool, allowed)]:
        yield Item("CONFLICT", "tools.allow", f"it leaves out {', '.join(lost)}")
    if lost := [tool for tool in needed if matches(tool, denied)]:
        yield Item("CONFLICT", "tools.deny", f"it takes away {', '.join(lost)}")
