"""The NATS server's config: loopback only, and one user for each service.

Permissions do not check where a reply is sent, so a user can have the server itself write to any
subject of its account. Each user that only reads therefore has an account of its own.
"""

import json
from pathlib import Path
from typing import Any

from clawline_shared.bus import subjects
from clawline_shared.bus.subjects import User
from clawline_shared.credentials import read_credential
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings

# JetStream keeps its files under this name.
_CORE = "CLAWLINE"


def write_server_config(settings: Settings) -> Path:
    def login(user: User) -> dict[str, Any]:
        allowed = subjects.permissions(user, settings.node)
        return {
            "user": user,
            "password": read_credential(settings.layout.credential(user.password_file)),
            "permissions": {**vars(allowed), "allow_responses": user is not User.READER},
        }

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
        "users": [login(user) for user in User if user not in subjects.STREAMS_READ_BY],
        "exports": [{kind: subject, "accounts": to} for (kind, subject), to in exports.items()],
        "imports": [{"service": {"account": User.MONITOR, "subject": each}} for each in discovery],
    }
    config = {
        "host": "127.0.0.1",
        "port": settings.nats_port,
        "jetstream": {"store_dir": str(settings.layout.nats)},
        "accounts": accounts,
    }
    path = settings.layout.nats / "nats-server.conf"
    write_atomically(path, json.dumps(config, indent=2, ensure_ascii=False).encode())
    return path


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
