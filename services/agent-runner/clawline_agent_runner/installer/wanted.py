"""What Clawline needs in an OpenClaw install. Each agent's settings are its own, so that no
default of the user's reaches ours, and none of ours reaches theirs."""

from pathlib import Path
from typing import Any

from clawline_agent_runner.openclaw.routes import GENERIC_PROVIDER, Route
from clawline_agent_runner.rules import RULES_LIMIT
from clawline_shared.contracts.core import Agent
from clawline_shared.settings import Settings

Keys = dict[tuple[str, ...], Any]

SHELL_TOOL = "sandbox__run"
MANAGER_TOOLS = ["clawline__submit", "clawline__status", "clawline__propose"]
_WRITERS = (Agent.DEVELOPER, Agent.TEST)


def workspace_of(agent: Agent, settings: Settings) -> Path:
    return settings.layout.openclaw / "workspaces" / agent


def entry_path(agent: Agent) -> tuple[str, ...]:
    return "agents", "entries", agent.value


def provider_path(agent: Agent) -> tuple[str, ...]:
    return "models", "providers", GENERIC_PROVIDER + agent.removesuffix("-agent")


def tools_of(agent: Agent) -> list[str]:
    """Never `exec`: it would run on the host, with the Gateway's token and the model's key."""
    if agent is Agent.MANAGER:
        return MANAGER_TOOLS
    return ["read", "write", SHELL_TOOL] + ["edit"] * (agent in _WRITERS)


def model_of(agent: Agent, route: Route) -> str:
    return f"{provider_path(agent)[-1] if route.base_url else route.provider}/{route.model}"


def agent_keys(agent: Agent, route: Route, settings: Settings) -> Keys:
    """None stands for a key that must be absent."""
    model = model_of(agent, route)
    entry = {
        "workspace": str(workspace_of(agent, settings)),
        "model": {"primary": model, "fallbacks": []},
        "modelPolicy": {"allow": [model]},
        # Another runtime would bring a shell of its own, on the host.
        "models": {model: {"agentRuntime": {"id": "openclaw"}}},
        **({"thinkingDefault": route.thinking_level} if route.thinking_level else {}),
        "contextInjection": "always",
        "bootstrapMaxChars": RULES_LIMIT,
        "bootstrapTotalMaxChars": 3 * RULES_LIMIT,
        "skills": [],
        "memory": {"search": {"enabled": False}},
        "sandbox": {"mode": "off"},
        "tools": {
            "profile": "full",
            "allow": tools_of(agent),
            "deny": ["apply_patch"],
            "codeMode": False,
            "elevated": {"enabled": False},
            "fs": {"workspaceOnly": True},
        },
    }
    return {provider_path(agent): _provider(agent, route), entry_path(agent): entry}


def server_keys(settings: Settings) -> Keys:
    """OpenClaw offers an MCP server to every agent. Without a ticket, its tools do nothing."""
    servers = {
        "sandbox": (settings.shell_port, settings.test_seconds + 30),
        "clawline": (settings.manager_port, 120),
    }
    return {
        ("mcp", "servers", name): {
            "url": f"http://127.0.0.1:{port}/mcp",
            "transport": "streamable-http",
            "requestTimeoutMs": int(seconds) * 1000,
        }
        for name, (port, seconds) in servers.items()
    }


def dedicated_keys(settings: Settings, routes: dict[Agent, Route]) -> Keys:
    """A Gateway that does nothing but run our agents."""
    # A provider that OpenClaw knows is a plugin, and brings its own catalog.
    known = any(not route.base_url for route in routes.values())
    keys = {
        "gateway.mode": "local",
        "gateway.bind": "loopback",
        "gateway.port": settings.gateway_port,
        "gateway.controlUi.enabled": False,
        "gateway.auth": {"mode": "token", "token": "${OPENCLAW_GATEWAY_TOKEN}"},
        "logging.file": str(settings.layout.logs / "openclaw.jsonl"),
        "update.checkOnStart": False,
        "telemetry.enabled": False,
        "discovery.mdns.mode": "off",
        "cron.enabled": False,
        "plugins.enabled": known,
        "plugins.slots.memory": "none",
        "skills.workshop.autonomous.mode": "off",
        "tools.toolSearch": False,
        "models.mode": "merge" if known else "replace",
        "models.catalogRefresh.enabled": False,
        "agents.ownership": "explicit",
        "agents.defaults.model": model_of(Agent.MANAGER, routes[Agent.MANAGER]),
        "agents.defaults.systemAgent.agentId": Agent.MANAGER.value,
        "agents.defaults.skipBootstrap": True,
        "agents.defaults.heartbeat.every": "0m",
        "agents.defaults.maxConcurrent": settings.agent_slots + 1,
    }
    if known:
        # It never runs. OpenClaw shares a login with every agent only if it is the login of `main`.
        workspace = str(settings.layout.openclaw / "workspaces" / "main")
        keys["agents.entries.main"] = {"workspace": workspace, "tools": {"deny": ["*"]}}
    return {tuple(name.split(".")): value for name, value in keys.items()}


def _provider(agent: Agent, route: Route) -> dict[str, Any] | None:
    if not route.base_url:
        return None
    window = route.context_window_tokens
    model = {
        "id": route.model,
        "name": route.model,
        "contextWindow": min(window, route.max_session_tokens)
        if agent is Agent.MANAGER
        else window,
        "maxTokens": route.max_output_tokens,
        "reasoning": route.thinking_level not in (None, "off"),
        "compat": {"supportsUsageInStreaming": True, "maxTokensField": route.max_tokens_field},
    }
    key = f"${{{route.api_key_env}}}"
    return {"baseUrl": route.base_url, "apiKey": key, "api": route.api, "models": [model]}
