"""Each agent's model, from `OPENCLAW_AGENT_<ID>_<X>`, or else `OPENCLAW_LLM_<X>`."""

import difflib
from typing import Literal

from pydantic import Field, PositiveInt, ValidationError

from clawline_shared.contracts.core import Agent, Record
from clawline_shared.errors import ClawlineError

SHARED = "OPENCLAW_LLM_"
GENERIC_PROVIDER = "clawline-"
_OWN = {agent: f"OPENCLAW_AGENT_{agent.upper().replace('-', '_')}_" for agent in Agent}
_ANY_CASE = ("provider", "api", "max_tokens_field", "thinking_level")
# OpenClaw's own variable, which names no agent.
_NOT_OURS = "OPENCLAW_AGENT_DIR"


class Route(Record):
    """With a `base_url` it is the generic provider. Without, OpenClaw must know the model."""

    model: str = Field(pattern=r"^\S+$")
    provider: str | None = Field(None, pattern=r"^[a-z0-9][\w.-]*$")
    base_url: str | None = Field(None, pattern=r"^https?://[^\s@]+$")
    api: Literal[
        "openai-completions",
        "openai-responses",
        "azure-openai-responses",
        "anthropic-messages",
        "google-generative-ai",
        "ollama",
    ] = "openai-completions"
    api_key_env: str = Field(f"{SHARED}API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    context_window_tokens: PositiveInt = 128_000
    max_output_tokens: PositiveInt = 49_152
    max_session_tokens: PositiveInt = 200_000
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    thinking_level: (
        Literal["off", "minimal", "low", "medium", "high", "xhigh", "adaptive", "max"] | None
    ) = None


def routes(variables: dict[str, str]) -> dict[Agent, Route]:
    _check_names(variables)
    return {agent: _route_of(agent, variables) for agent in Agent}


def _route_of(agent: Agent, variables: dict[str, str]) -> Route:
    own = {field: _OWN[agent] + field.upper() for field in Route.model_fields}
    names = {
        field: name if name in variables else SHARED + field.upper() for field, name in own.items()
    }
    given = {field: variables[name].strip() for field, name in names.items() if name in variables}
    given |= {field: given[field].lower() for field in _ANY_CASE if field in given}
    if "api_key_env" in given:
        given["api_key_env"] = given["api_key_env"].upper()
    elif f"{_OWN[agent]}API_KEY" in variables:
        given["api_key_env"] = f"{_OWN[agent]}API_KEY"
    if own["provider"] in variables and own["base_url"] not in variables:
        given.pop("base_url", None)  # The others' server is not this provider's.
    if "model" not in given:
        raise no_model(names["model"])
    try:
        route = Route.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name = names[str(first["loc"][0])]
        raise ClawlineError("BAD_SETTING", f"{name}: {first['msg']}. Correct it in .env.") from None
    if route.base_url:
        return route
    provider, _, model = route.model.partition("/")
    if model and route.provider in (None, provider.lower()):
        return route.but(provider=provider.lower(), model=model)
    if route.provider:
        return route
    raise ClawlineError(
        "BAD_SETTING",
        f"{names['model']}={route.model} names no provider. Write it as provider/model, "
        f"or set {names['base_url']}.",
    )


def no_model(name: str) -> ClawlineError:
    return ClawlineError(
        "NO_MODEL", f"No model is set up. Set {name} in .env, and start `clawline up` again."
    )


def _check_names(variables: dict[str, str]) -> None:
    """A mistyped name would leave an agent on another model, with nothing said."""
    fields = [*map(str.upper, Route.model_fields), "API_KEY"]
    known = [prefix + field for prefix in (SHARED, *_OWN.values()) for field in fields]
    keys = [value.upper() for name, value in variables.items() if name.endswith("_API_KEY_ENV")]
    for name in variables:
        if name.startswith((SHARED, "OPENCLAW_AGENT_")) and name not in (*known, *keys, _NOT_OURS):
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise ClawlineError("BAD_SETTING", f"{name} is not a setting. Is it {nearest}?")
