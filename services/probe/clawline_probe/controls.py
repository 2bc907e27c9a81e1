"""What really binds an agent. The prompt's Safety section only advises it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from clawline_probe.agent import Agent
from clawline_probe.loose import at, list_at, table_at, text_at, words_at


@dataclass(frozen=True)
class Control:
    """`settings` are as written in the config. With none, OpenClaw's default applies."""

    id: str
    settings: list[str]


def read_controls(agent: Agent) -> list[Control]:
    config = agent.install.config.values

    def tools(*keys: str) -> Iterator[str]:
        for key in keys:
            for prefix, scope in (("tools", config), (f"{agent.id}: tools", agent.settings)):
                yield from _shown(f"{prefix}.{key}", at(scope, "tools", *key.split(".")))

    sandbox = [
        line
        for key in ("mode", "scope", "workspaceAccess")
        for line in _shown(f"sandbox.{key}", _sandbox(agent, key))
    ]
    exec_keys = ("exec.mode", "exec.security", "exec.ask", "exec.host", "elevated.enabled")
    return [
        Control(
            "tool_policy", [*tools("profile", "allow", "alsoAllow", "deny", "fs.workspaceOnly")]
        ),
        Control("exec_approvals", [*tools(*exec_keys), *_approvals(agent)]),
        Control("sandbox", sandbox),
        Control(
            "channels", [line for name, one in _channels(config) for line in _access(name, one)]
        ),
    ]


def open_channels(agent: Agent) -> list[str]:
    """Channels on which anyone may message an agent that has no sandbox."""
    if _sandbox(agent, "mode") not in (None, "off"):
        return []
    channels = _channels(agent.install.config.values)
    return [name for name, channel in channels if _dm_policy(channel) == "open"]


def _sandbox(agent: Agent, key: str) -> Any:
    return at(agent.settings, "sandbox", key) or agent.setting("sandbox", key)


def _shown(key: str, value: object) -> list[str]:
    if isinstance(value, list):
        return [f"{key} = [{', '.join(words_at(value))}]"]
    if isinstance(value, bool):
        return [f"{key} = {str(value).lower()}"]
    return [f"{key} = {value}"] if isinstance(value, str | int) else []


def _approvals(agent: Agent) -> list[str]:
    """Only the policy is read. The same document holds a token, and the commands allowed."""
    columns = "default_security, default_ask, allowlist_count"
    rows = agent.install.shared_rows("exec_approvals_config", columns)
    if not rows and (saved := agent.install.manifest(agent.install.state / "exec-approvals.json")):
        own = table_at(saved, "agents", agent.id)
        policy = table_at(saved, "defaults") | own
        rows = [(policy.get("security"), policy.get("ask"), len(list_at(own, "allowlist")))]
    keys = ("approvals.security", "approvals.ask", "approvals.allowlist.length")
    return [
        line for row in rows[:1] for pair in zip(keys, row, strict=True) for line in _shown(*pair)
    ]


def _channels(config: object) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, channel in table_at(config, "channels").items():
        if isinstance(channel, dict) and name != "defaults" and channel.get("enabled") is not False:
            yield name, channel
            for account, own in table_at(channel, "accounts").items():
                yield f"{name}.accounts.{account}", table_at(own)


def _dm_policy(channel: dict[str, Any]) -> str:
    return text_at(channel, "dmPolicy") or text_at(channel, "dm", "policy")


def _access(name: str, channel: dict[str, Any]) -> list[str]:
    """Senders are counted and never shown: they are people's numbers and names."""
    senders = words_at(channel, "allowFrom") or words_at(channel, "dm", "allowFrom")
    allowed = ("allowFrom", ["*"]) if "*" in senders else ("allowFrom.length", len(senders))
    return [
        *_shown(f"{name}.dmPolicy", _dm_policy(channel) or None),
        *_shown(f"{name}.groupPolicy", channel.get("groupPolicy")),
        *_shown(f"{name}.{allowed[0]}", allowed[1]),
    ]
