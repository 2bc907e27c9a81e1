import contextlib
import os
import signal
import subprocess
import sys

import docker
import pytest
from hypothesis import settings

from tests.support.components import missing
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _without_the_users_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("CLAWLINE_", "OPENCLAW_"))]:
            patch.delenv(name)
        yield


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "calculator")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Fetched on the host, so that a sandbox can be set up with no network."""
    folder = tmp_path_factory.mktemp("wheels")
    packages = ["pytest", "pytest-cov", "setuptools", "setuptools-scm", "wheel", "six"]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "-d", folder, *packages], check=True
    )
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def image():
    name = os.environ.get("TEST_IMAGE", "python:3.12-bookworm")
    try:
        with contextlib.closing(docker.from_env()) as engine:
            engine.images.get(name)
    except docker.errors.DockerException:
        missing(f"A Docker engine with the image {name}")
    return name


@pytest.fixture(scope="module")
def stack(tmp_path_factory, wheels):
    """`clawline up` with scripted agents, shared by a module's tests."""
    home = tmp_path_factory.mktemp("home")
    with Stack(home, **SCRIPTED_AGENTS, CLAWLINE_PACKAGE_SOURCE=wheels) as running:
        yield running.start()
