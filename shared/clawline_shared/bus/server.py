"""The NATS server's config: loopback only, and one user for each service."""

import json
from pathlib import Path

from clawline_shared.bus.subjects import User, permissions
from clawline_shared.credentials import read_credential
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings


def write_server_config(settings: Settings) -> Path:
    layout = settings.layout
    users = [
        {
            "user": user,
            "password": read_credential(layout.credential(user.password_file)),
            "permissions": {**vars(permissions(user, settings.node)), "allow_responses": True},
        }
        for user in User
    ]
    config = {
        "host": "127.0.0.1",
        "port": settings.nats_port,
        "jetstream": {"store_dir": str(layout.nats)},
        "authorization": {"users": users},
    }
    path = layout.nats / "nats-server.conf"
    write_atomically(path, json.dumps(config, indent=2, ensure_ascii=False).encode())
    return path
