import os
from pathlib import Path

import pytest

from tests.support.components import program
from tests.support.registries import make_certificate
from tests.support.stack import SCRIPTED_AGENTS, Stack


@pytest.fixture(scope="module")
def online(tmp_path_factory):
    """Its set-up reaches the registries, and its sandbox has Node and the rig's toolchains."""
    home = tmp_path_factory.mktemp("home")
    (home / "setup-home").mkdir()
    prefixes = [Path(program("node")).parents[1], os.environ.get("TEST_TOOLCHAINS", "/usr")]
    tools = ",".join(str(each) for each in prefixes if str(each) != "/usr")
    given = {"CLAWLINE_SANDBOX_TOOLS": tools, "CLAWLINE_SETUP_HOME": "setup-home"}
    given["CLAWLINE_SETUP_CA"] = make_certificate(home / "ca.pem")
    with Stack(home, **SCRIPTED_AGENTS, **given) as running:
        yield running.start()
