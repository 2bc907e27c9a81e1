"""The one-off services of docker-compose.yml: `python -m clawline.compose init|model|demo`."""

import asyncio
import base64
import hashlib
import secrets
import sys
from pathlib import Path

from clawline.home import initialise
from clawline.terminal import tell
from clawline_shared.bus.server import write_server_config
from clawline_shared.bus.subjects import User
from clawline_shared.credentials import create_credential, read_credential
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings, load_settings

# All that the monitor and nginx get to see.
_MONITORS = Path("/monitor-credentials")


def init(settings: Settings) -> None:
    initialise(settings)
    write_server_config(settings)
    name = User.MONITOR.password_file
    write_atomically(_MONITORS / name, settings.layout.credential(name).read_bytes())
    if create_credential(password := _MONITORS / "viewer.password"):
        # The password is random and long, so a fast hash loses nothing.
        digest = base64.b64encode(hashlib.sha1(read_credential(password).encode()).digest())
        write_atomically(_MONITORS / "htpasswd", b"viewer:{SHA}" + digest + b"\n")


def model(settings: Settings) -> None:
    from clawline.demo.model import serve

    serve(8000)


def demo(settings: Settings) -> None:
    from clawline.demo.story import REQUEST, sample_repository
    from clawline.main import main

    if "OPENCLAW_LLM_MODEL" in settings.variables():
        raise ClawlineError(
            "NOT_NOW", "The demo would spend your model's tokens. Unset OPENCLAW_LLM_MODEL for it."
        )
    repo = asyncio.run(sample_repository(Path(f"/repos/clawline-demo-{secrets.token_hex(3)}")))
    tell("The model in this demo is SCRIPTED. All else is real, the OpenClaw Gateway too.")
    sys.argv[1:] = ["run", REQUEST, "--repo", str(repo), "--wait"]
    main()


if __name__ == "__main__":
    try:
        {"init": init, "model": model, "demo": demo}[sys.argv[1]](load_settings())
    except ClawlineError as error:
        sys.exit(f"clawline: {error.message}")
