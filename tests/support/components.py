"""Real components that tests need. A missing one skips a test on a laptop and fails it in CI."""

import contextlib
import itertools
import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT.parent / "shared"
_PORTS = itertools.count(20_000 + os.getpid() % 20 * 500, 3)


def missing(component):
    if os.environ.get("CI"):
        pytest.fail(f"{component} is missing, and CI must test on it. See scripts/test.")
    pytest.skip(f"{component} is missing. scripts/test sets it up.")


def program(name):
    return shutil.which(name) or missing(name)


def reference(name):
    """A file of the reference folder, which lies beside some checkouts only."""
    path = REFERENCE / name
    return path if path.exists() else pytest.skip(f"../shared/{name} is absent")


def free_port():
    """Below the range that the kernel hands to clients, so that none takes it meanwhile."""
    while True:
        with (
            contextlib.suppress(OSError),
            socket.create_server(("127.0.0.1", next(_PORTS))) as held,
        ):
            return held.getsockname()[1]
