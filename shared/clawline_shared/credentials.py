"""Secrets that `clawline init` generates, one to a file of mode 0600."""

import hmac
import secrets
from pathlib import Path

from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.layout import Layout

GATEWAY_TOKEN = "gateway.token"
TICKET_KEY = "ticket.key"
ROUTE_PASSWORD = "nats-route.password"


def create_credential(path: Path) -> bool:
    """Generate the secret unless it exists, and tell whether it was generated."""
    if path.exists():
        return False
    write_atomically(path, f"clw{secrets.token_hex(24)}\n".encode())
    return True


def read_credential(path: Path) -> str:
    if not path.exists():
        raise ClawlineError(
            "NOT_INITIALISED", f"{path} is missing. Run `clawline init`, then `clawline up`."
        )
    return path.read_text().strip()


def ticket_for(layout: Layout, holder: str) -> str:
    """Unguessable, and the same for one holder even after a restart."""
    key = read_credential(layout.credential(TICKET_KEY))
    return hmac.new(key.encode(), holder.encode(), "sha256").hexdigest()[:24]


def node_password(secret: str, user: str) -> str:
    """One secret gives each service of a worker node a password of its own."""
    return "clw" + hmac.new(secret.encode(), user.encode(), "sha256").hexdigest()


def worker_nodes(layout: Layout) -> list[str]:
    return sorted(path.name for path in layout.nodes.glob("[!.]*"))
