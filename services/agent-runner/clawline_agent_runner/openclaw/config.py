"""Which OpenClaw install is Clawline's: the dedicated one, or the one at OPENCLAW_GATEWAY_URL."""

import os
import shutil
from pathlib import Path

from clawline_agent_runner.openclaw.routes import no_model, routes
from clawline_shared.credentials import GATEWAY_TOKEN, read_credential
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

# What Node needs to reach the model as the user's programs do, and a terminal to draw on.
_INHERITED = """PATH LANG TZ TERM COLORTERM HTTPS_PROXY HTTP_PROXY NO_PROXY NODE_EXTRA_CA_CERTS
SSL_CERT_FILE"""
_QUIET = {
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "DO_NOT_TRACK": "1",
    "OPENCLAW_DISABLE_BONJOUR": "1",
    "OPENCLAW_NO_RESPAWN": "1",
    "OPENCLAW_SKIP_CHANNELS": "1",
    "OPENCLAW_EXEC_SHELL_SNAPSHOT": "0",
}
NOT_INSTALLED = "`openclaw` is not on PATH. Install it with `npm install -g openclaw`"


def gateway_address(settings: Settings) -> tuple[str, str]:
    """The Gateway's URL and token."""
    if not settings.gateway_url:
        token = read_credential(settings.layout.credential(GATEWAY_TOKEN))
        return f"ws://127.0.0.1:{settings.gateway_port}", token
    if not settings.gateway_token:
        raise ClawlineError("BAD_SETTING", "OPENCLAW_GATEWAY_URL needs OPENCLAW_GATEWAY_TOKEN too.")
    return settings.gateway_url, settings.gateway_token.get_secret_value()


def users_state(settings: Settings) -> Path:
    return settings.resolve(settings.state_dir or "~/.openclaw")


def users_config(settings: Settings) -> Path:
    return settings.resolve(settings.config_path or users_state(settings) / "openclaw.json")


def state_folder(settings: Settings) -> Path:
    return users_state(settings) if settings.gateway_url else settings.layout.openclaw / "state"


def config_file(settings: Settings) -> Path:
    return (
        users_config(settings) if settings.gateway_url else state_folder(settings) / "openclaw.json"
    )


def environment(settings: Settings) -> dict[str, str]:
    """For the `openclaw` program. The dedicated install gets only the keys that it needs."""
    variables = settings.variables()
    place = {
        "OPENCLAW_STATE_DIR": str(state_folder(settings)),
        "OPENCLAW_CONFIG_PATH": str(config_file(settings)),
        "OPENCLAW_GATEWAY_TOKEN": gateway_address(settings)[1],
    }
    if settings.gateway_url:
        return {**os.environ, **place, "OPENCLAW_GATEWAY_URL": settings.gateway_url}
    passed = {name: variables.get(name) for name in _INHERITED.split()}
    for route in routes(variables).values():
        key = variables.get(route.api_key_env)
        if route.base_url:
            passed[route.api_key_env] = key
        else:
            usual = f"{route.provider}_API_KEY".upper().replace("-", "_")
            # The shared key may be another server's, so only a key that was named is passed on.
            named = key if "api_key_env" in route.model_fields_set else None
            passed |= {usual: named or variables.get(usual)} | (
                {route.api_key_env: key} if named else {}
            )
    given = {name: value for name, value in passed.items() if value}
    return {**given, **_QUIET, **place, "HOME": str(settings.layout.openclaw)}


def dedicated_gateway_problem(settings: Settings) -> str | None:
    """Why there can be no dedicated Gateway yet. The services run, and hold a workflow with it."""
    if not shutil.which("openclaw"):
        return f"{NOT_INSTALLED}, or set OPENCLAW_GATEWAY_URL, and start `clawline up` again."
    variables = settings.variables()
    try:
        for route in routes(variables).values():
            if route.base_url and route.api_key_env not in variables:
                raise no_model(f"{route.api_key_env} (any word, if the server needs no key)")
    except ClawlineError as error:
        if error.code != "NO_MODEL":
            raise
        return error.message
    return None
