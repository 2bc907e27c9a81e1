"""Creating Clawline's home: `.env`, `runtime/` and the credentials."""

from pathlib import Path

from clawline_shared.bus.subjects import User
from clawline_shared.credentials import GATEWAY_TOKEN, ROUTE_PASSWORD, TICKET_KEY, create_credential
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings, load_settings, variable_name

_MODEL_SETTINGS = """\
# Clawline's settings. The environment wins over this file. A commented line shows the default.

# The model of every agent. For one agent, replace LLM with AGENT_<ID>, as in
# OPENCLAW_AGENT_ARCHITECT_AGENT_MODEL. A model that OpenClaw knows needs only provider/model.
OPENCLAW_LLM_MODEL=
#OPENCLAW_LLM_PROVIDER=
# off, minimal, low, medium, high, xhigh, adaptive or max. Default: the model's own.
#OPENCLAW_LLM_THINKING_LEVEL=
# The Manager's session never grows past this.
#OPENCLAW_LLM_MAX_SESSION_TOKENS=200000

# Any other model needs its server's address and key.
OPENCLAW_LLM_BASE_URL=
OPENCLAW_LLM_API_KEY=
# The variable that holds the key.
#OPENCLAW_LLM_API_KEY_ENV=OPENCLAW_LLM_API_KEY
# Or anthropic-messages, openai-responses, azure-openai-responses, google-generative-ai, ollama.
#OPENCLAW_LLM_API=openai-completions
#OPENCLAW_LLM_CONTEXT_WINDOW_TOKENS=128000
#OPENCLAW_LLM_MAX_OUTPUT_TOKENS=49152
#OPENCLAW_LLM_MAX_TOKENS_FIELD=max_tokens
"""


def env_template() -> str:
    entries = [
        f"\n# {field.description}\n#{variable_name(name)}={_as_typed(field.default)}\n"
        for name, field in Settings.model_fields.items()
        if field.description
    ]
    return _MODEL_SETTINGS + "".join(entries)


def _as_typed(default: object) -> str:
    return "" if default in (None, []) else str(default).lower()


def make_runtime_root(settings: Settings) -> Path:
    root = settings.layout.root
    # Folders inside are readable by the sandbox's user, so the root keeps other users out.
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (ignore := root / ".gitignore").exists():
        ignore.write_text("*\n")
    return root


def open_home() -> Settings:
    """The settings, for a command that may be the first to run in its home."""
    initialise(settings := load_settings())
    return settings


def initialise(settings: Settings) -> list[Path]:
    """Create what is missing, and give what was created."""
    layout, env_file = settings.layout, settings.home / ".env"
    created = []
    if not env_file.exists():
        write_atomically(env_file, env_template().encode())
        created.append(env_file)
    make_runtime_root(settings)
    names = [*(user.password_file for user in User), GATEWAY_TOKEN, TICKET_KEY, ROUTE_PASSWORD]
    secrets = [layout.capability, *map(layout.credential, names)]
    return created + [path for path in secrets if create_credential(path)]
