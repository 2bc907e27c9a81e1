"""The dedicated Gateway's config: seven confined agents, their models, and nothing else."""

import json
import shutil
from typing import Any

from pydantic import PositiveInt, ValidationError

from clawline_agent_runner.runtime import rules_of
from clawline_shared.contracts.core import Agent, Record
from clawline_shared.credentials import GATEWAY_TOKEN, read_credential
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings

_WRITERS = (Agent.DEVELOPER, Agent.TEST)
# Names that OpenClaw passes on to Node, so that it reaches the model as the user's programs do.
_INHERITED = "PATH LANG TZ HTTPS_PROXY HTTP_PROXY NO_PROXY NODE_EXTRA_CA_CERTS SSL_CERT_FILE"
_QUIET = {
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "DO_NOT_TRACK": "1",
    "OPENCLAW_DISABLE_BONJOUR": "1",
    "OPENCLAW_NO_RESPAWN": "1",
    "OPENCLAW_SKIP_CHANNELS": "1",
    "OPENCLAW_EXEC_SHELL_SNAPSHOT": "0",
}


class Route(Record):
    """A field is `OPENCLAW_AGENT_<ID>_<FIELD>`, or else `OPENCLAW_LLM_<FIELD>`."""

    model: str
    base_url: str
    api: str = "openai-completions"
    api_key_env: str = "OPENCLAW_LLM_API_KEY"
    context_window_tokens: PositiveInt = 128_000
    max_output_tokens: PositiveInt = 49_152
    max_tokens_field: str = "max_tokens"


def route_of(agent: Agent, variables: dict[str, str]) -> Route:
    own = f"OPENCLAW_AGENT_{agent.upper().replace('-', '_')}_"
    names = {
        field: own + field.upper()
        if own + field.upper() in variables
        else f"OPENCLAW_LLM_{field.upper()}"
        for field in Route.model_fields
    }
    try:
        route = Route.model_validate(
            {field: variables[name] for field, name in names.items() if name in variables}
        )
    except ValidationError as error:
        first = error.errors()[0]
        name = names[str(first["loc"][0])]
        if first["type"] == "missing":
            raise _no_model(name) from None
        raise ClawlineError("BAD_SETTING", f"{name}: {first['msg']}. Correct it in .env.") from None
    if route.api_key_env.upper() not in variables:
        raise _no_model(route.api_key_env)
    return route.but(api_key_env=route.api_key_env.upper())


def _no_model(name: str) -> ClawlineError:
    return ClawlineError(
        "NO_MODEL", f"No model is set up. Set {name} in .env, and start `clawline up` again."
    )


def gateway_address(settings: Settings) -> tuple[str, str]:
    """The Gateway's URL and token."""
    if not settings.gateway_url:
        token = read_credential(settings.layout.credential(GATEWAY_TOKEN))
        return f"ws://127.0.0.1:{settings.gateway_port}", token
    if not settings.gateway_token:
        raise ClawlineError("BAD_SETTING", "OPENCLAW_GATEWAY_URL needs OPENCLAW_GATEWAY_TOKEN too.")
    return settings.gateway_url, settings.gateway_token.get_secret_value()


def dedicated_gateway_problem(settings: Settings) -> str | None:
    """Why there can be no dedicated Gateway yet. The services run, and hold a workflow with it."""
    if not shutil.which("openclaw"):
        return (
            "`openclaw` is not on PATH. Install it with `npm install -g openclaw`, "
            "or set OPENCLAW_GATEWAY_URL, and start `clawline up` again."
        )
    try:
        _routes(settings)
    except ClawlineError as error:
        if error.code != "NO_MODEL":
            raise
        return error.message
    return None


def prepare_gateway(settings: Settings) -> dict[str, str]:
    """Write the config and each agent's rules, and give the Gateway's environment."""
    root, routes, variables = settings.layout.openclaw, _routes(settings), settings.variables()
    for agent in Agent:
        write_atomically(root / "workspaces" / agent / "AGENTS.md", rules_of(agent).encode())
    config = json.dumps(_config(settings, routes), indent=2)
    write_atomically(root / "state" / "openclaw.json", config.encode())
    passed = [*_INHERITED.split(), *(route.api_key_env for route in routes.values())]
    return {
        **{name: variables[name] for name in passed if name in variables},
        **_QUIET,
        "HOME": str(root),
        "OPENCLAW_STATE_DIR": str(root / "state"),
        "OPENCLAW_GATEWAY_TOKEN": gateway_address(settings)[1],
    }


def _routes(settings: Settings) -> dict[Agent, Route]:
    variables = settings.variables()
    return {agent: route_of(agent, variables) for agent in Agent}


def _config(settings: Settings, routes: dict[Agent, Route]) -> dict[str, Any]:
    distinct = dict.fromkeys(routes.values())
    providers = {route: f"clawline-{number}" for number, route in enumerate(distinct, 1)}
    entries = {
        agent: {
            "workspace": str(settings.layout.openclaw / "workspaces" / agent),
            "model": f"{providers[route]}/{route.model}",
            "tools": _tools(agent),
        }
        for agent, route in routes.items()
    }
    return {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": settings.gateway_port,
            "controlUi": {"enabled": False},
            "auth": {"mode": "token", "token": "${OPENCLAW_GATEWAY_TOKEN}"},
        },
        "logging": {"file": str(settings.layout.logs / "openclaw.jsonl")},
        "update": {"checkOnStart": False},
        "telemetry": {"enabled": False},
        "discovery": {"mdns": {"mode": "off"}},
        "cron": {"enabled": False},
        "plugins": {"enabled": False},
        "memory": {"search": {"enabled": False}},
        "skills": {"workshop": {"autonomous": {"mode": "off"}}},
        "tools": {"toolSearch": False, "elevated": {"enabled": False}},
        "mcp": {
            "servers": {
                "sandbox": {
                    "url": f"http://127.0.0.1:{settings.shell_port}/mcp",
                    "transport": "streamable-http",
                    "requestTimeoutMs": int(settings.test_seconds + 30) * 1000,
                }
            }
        },
        "models": {
            "mode": "replace",
            "catalogRefresh": {"enabled": False},
            "providers": {name: _provider(route) for route, name in providers.items()},
        },
        "agents": {
            "ownership": "explicit",
            "defaults": {
                "model": entries[Agent.MANAGER]["model"],
                "skipBootstrap": True,
                "skills": [],
                "heartbeat": {"every": "0m"},
                "maxConcurrent": settings.agent_slots,
            },
            "entries": entries,
        },
    }


def _tools(agent: Agent) -> dict[str, Any]:
    """Never `exec`: it would run on the host, with the Gateway's token and the model's key."""
    allowed = ["read"] if agent is Agent.MANAGER else ["read", "write", "sandbox__run"]
    allowed += ["edit"] if agent in _WRITERS else []
    return {"allow": allowed, "deny": ["apply_patch"], "fs": {"workspaceOnly": True}}


def _provider(route: Route) -> dict[str, Any]:
    model = {
        "id": route.model,
        "name": route.model,
        "contextWindow": route.context_window_tokens,
        "maxTokens": route.max_output_tokens,
        "compat": {"supportsUsageInStreaming": True, "maxTokensField": route.max_tokens_field},
    }
    key = f"${{{route.api_key_env}}}"
    return {"baseUrl": route.base_url, "apiKey": key, "api": route.api, "models": [model]}
