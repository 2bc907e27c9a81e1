"""Real components that tests need. A missing one skips a test on a laptop and fails it in CI."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT.parent / "shared"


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
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
