"""The NATS server's config: one user for each service.

Permissions do not check where a reply is sent, so a user can have the server itself write to any
subject of its account. Each user that only reads therefore has an account of its own.
"""

import ipaddress
import json
from pathlib import Path
from typing import Any

from clawline_shared.bus import subjects
from clawline_shared.bus.subjects import User
from clawline_shared.credentials import ROUTE_PASSWORD, node_password, read_credential, worker_nodes
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings

# JetStream keeps its files under this name.
_CORE = "CLAWLINE"


def write_server_config(settings: Settings) -> Path:
    layout = settings.layout

    def login(user: User, node: str | None = None) -> dict[str, Any]:
        allowed = subjects.permissions(user, node or settings.node, at_home=not node)
        secret = read_credential(
            layout.nodes / node if node else layout.credential(user.password_file)
        )
        return {
            "user": user.on(node) if node else user,
            "password": node_password(secret, user) if node else secret,
            "permissions": {**vars(allowed), "allow_responses": user is not User.READER},
        }

    users = [login(user) for user in User if user not in subjects.STREAMS_READ_BY]
    users += [login(user, node) for node in worker_nodes(layout) for user in subjects.NODE_USERS]
    exports: dict[tuple[str, str], list[str]] = {}
    accounts: dict[str, dict[str, Any]] = {}
    for user in subjects.STREAMS_READ_BY:
        imports = []
        for kind, subject, seen_as in _given_to(user):
            exports.setdefault((kind, subject), []).append(user)
            imports.append({kind: {"account": _CORE, "subject": subject}, "to": seen_as})
        accounts[user] = {"users": [login(user)], "imports": imports}
    name = subjects.service_name(User.MONITOR)
    discovery = ["$SRV.*", f"$SRV.*.{name}", f"$SRV.*.{name}.*"]
    accounts[User.MONITOR]["exports"] = [{"service": "$SRV.>", "accounts": [_CORE]}]
    accounts[_CORE] = {
        "jetstream": "enabled",
        "users": users,
        "exports": [{kind: subject, "accounts": to} for (kind, subject), to in exports.items()],
        "imports": [{"service": {"account": User.MONITOR, "subject": each}} for each in discovery],
    }
    config = {
        **_network(settings),
        "pid_file": str(pid_file(settings)),
        "jetstream": {"store_dir": str(settings.layout.nats)},
        "accounts": accounts,
    }
    path = settings.layout.nats / "nats-server.conf"
    write_atomically(path, json.dumps(config, indent=2, ensure_ascii=False).encode())
    return path


def pid_file(settings: Settings) -> Path:
    return settings.layout.nats / "nats-server.pid"


def _network(settings: Settings) -> dict[str, Any]:
    host, tls = settings.nats_host, {}
    if settings.nats_cert and settings.nats_key:
        files = {"cert": settings.nats_cert, "key": settings.nats_key, "ca": settings.nats_ca}
        tls["tls"] = {f"{k}_file": str(settings.resolve(v)) for k, v in files.items() if v}
    elif not (ipaddress.ip_address(host).is_loopback or settings.nats_plaintext):
        raise ClawlineError(
            "BAD_SETTING",
            f"CLAWLINE_NATS_HOST={host} would send passwords and code in the clear. Set "
            "CLAWLINE_NATS_CERT and CLAWLINE_NATS_KEY, or CLAWLINE_NATS_PLAINTEXT=true.",
        )
    # A node that is cut off is noticed, and its pulls are dropped, in seconds and not minutes.
    network = {"host": host, "port": settings.nats_port, "ping_interval": "10s", **tls}
    if not settings.nats_routes:
        return network
    own, *others = settings.nats_routes
    port = own.rpartition(":")[2]
    if len(others) != 2 or not port.isdigit():
        raise ClawlineError("BAD_SETTING", "CLAWLINE_NATS_ROUTES takes three of host:port.")
    password = read_credential(settings.layout.credential(ROUTE_PASSWORD))
    cluster = {
        "name": "clawline",
        "host": host,
        "port": int(port),
        "authorization": {"user": "route", "password": password},
        "routes": [f"nats://route:{password}@{other}" for other in others],
        "no_advertise": True,
        **tls,
    }
    return {**network, "server_name": own.replace(".", "-").replace(":", "-"), "cluster": cluster}


def _given_to(user: User) -> list[tuple[str, str, str]]:
    """All that a reader's account has: its kind, its subject, and the subject that it has there."""
    asked = subjects.permissions(user, "").publish
    given = [("service", subject, subject) for subject in asked]
    for stream in subjects.STREAMS_READ_BY[user]:
        subject = subjects.STREAM_SUBJECTS[stream]
        given.append(("stream", subjects.once_stored(subject), subject))
    if user is User.MONITOR:
        given.append(("stream", subjects.PULSES, subjects.PULSES))
    return given
