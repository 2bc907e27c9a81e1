"""The model that the user's own OpenClaw runs on, as Clawline's settings."""

from clawline_agent_runner.installer.config_files import ConfigFiles, value_at
from clawline_agent_runner.openclaw.config import users_config
from clawline_agent_runner.openclaw.routes import SHARED
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings


def own_model(settings: Settings) -> dict[str, str]:
    """Empty if there is none. No key is read."""
    try:
        config = ConfigFiles(users_config(settings)).values
    except ClawlineError:
        return {}
    agents = value_at(config, ["agents"])
    model = value_at(agents, ("entries", "main", "model")) or value_at(
        agents, ("defaults", "model")
    )
    model = value_at(model, ["primary"]) or model
    if not isinstance(model, str) or "/" not in model:
        return {}
    provider, _, name = model.partition("/")
    server = value_at(config, ("models", "providers", provider))
    # Their Gateway knows their own server. The dedicated one must be told of it.
    if settings.gateway_url or not value_at(server, ["baseUrl"]):
        return {f"{SHARED}MODEL": model}
    listed = (each for each in server.get("models") or [] if value_at(each, ["id"]) == name)
    limits: dict[str, object] = next(listed, {})
    found = {
        "MODEL": name,
        "BASE_URL": server["baseUrl"],
        "API": server.get("api"),
        "CONTEXT_WINDOW_TOKENS": limits.get("contextWindow"),
        "MAX_OUTPUT_TOKENS": limits.get("maxTokens"),
    }
    return {SHARED + key: str(value) for key, value in found.items() if value}
