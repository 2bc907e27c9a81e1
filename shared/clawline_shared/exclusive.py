"""Things that one process at a time can have: a lock and a port."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from clawline_shared.errors import ClawlineError


@contextlib.contextmanager
def only_one(lock: Path, holder: str) -> Iterator[None]:
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise ClawlineError(
            "ALREADY_RUNNING", f"Another {holder} is using {lock.parent}. Stop that one first."
        ) from None
    with held:
        yield


def listen(port: int, setting: str, host: str = "127.0.0.1") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise ClawlineError(
            "PORT_IN_USE",
            f"Port {port} of {host} cannot be used ({cause}). Free it, or set {setting}.",
        ) from None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
