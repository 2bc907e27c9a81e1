import shutil
from pathlib import Path

import pytest

from tests.support.registries import make_certificate
from tests.support.stack import SCRIPTED_AGENTS, Stack


@pytest.fixture(scope="module")
def online(tmp_path_factory):
    """Its set-up reaches the registries, and its sandbox has the toolchains that are on PATH."""
    home = tmp_path_factory.mktemp("home")
    (home / "setup-home").mkdir()
    programs = filter(None, map(shutil.which, ["node", "go", "cargo", "mvn"]))
    prefixes = dict.fromkeys(str(Path(each).parents[1]) for each in programs)
    tools = ",".join(each for each in prefixes if each != "/usr" and not each.endswith(".cargo"))
    given = {"CLAWLINE_SANDBOX_TOOLS": tools, "CLAWLINE_SETUP_HOME": "setup-home"}
    given["CLAWLINE_SETUP_CA"] = make_certificate(home / "ca.pem")
    with Stack(home, **SCRIPTED_AGENTS, **given) as running:
        yield running.start()
