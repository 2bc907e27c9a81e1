"""Published projects, fetched as they are, pass `repo check` and get a change delivered."""

import shlex
import subprocess
import sys

import pytest

from tests.support.components import program
from tests.support.repositories import changed_files, check, git, make_repository
from tests.support.rules import first
from tests.support.stack import DELIVERED


def unpacked(folder, *download):
    subprocess.run(download, cwd=folder, check=True)
    (archive,), repo = folder.glob("*gz"), folder / "project"
    repo.mkdir()
    subprocess.run(["tar", "xf", archive, "--strip-components=1", "-C", repo], check=True)
    return make_repository(repo, {})


def source_of(folder, name, version):
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", f"--no-binary={name}"]
    return unpacked(folder, *pip, f"{name}=={version}")


def deliver(stack, repo, additions, at_least):
    found = check(stack, repo)
    assert found["ok"], found
    before = found["tests"]["results"]
    assert (before["passed"] >= at_least, before["failed"]) == (True, 0), found
    script = "\n".join(f"echo {shlex.quote(text)} >> {name}" for name, text in additions.items())
    status = stack.run(repo, first(script), flow="fast")
    assert status.outcome == DELIVERED, status.reason
    assert changed_files(status) == sorted(additions)
    assert status.tests["passed"] == before["passed"] + 1
    assert not git(repo, "status", "--porcelain", "--ignored")
    return stack.report(status).tests.evidence.fail_without_change


def test_a_python_project_with_a_src_layout(online, tmp_path):
    additions = {
        "src/itsdangerous/encoding.py": "SEPARATOR = b'.'",
        "tests/test_itsdangerous/test_separator.py": "from itsdangerous import encoding\n"
        "def test_it():\n    assert encoding.SEPARATOR == b'.'",
    }
    new = deliver(online, source_of(tmp_path, "itsdangerous", "2.2.0"), additions, 250)
    assert new == ["tests.test_itsdangerous.test_separator::test_it"]


@pytest.mark.toolchains
def test_a_node_project_with_two_runners(online, tmp_path):
    repo = unpacked(tmp_path, program("npm"), "pack", "--silent", "process-warning@5.0.0")
    additions = {
        "index.js": "module.exports.LEVEL = 2",
        "test/level.test.js": "require('node:test')('has a level', (t) => "
        "t.assert.equal(require('..').LEVEL, 2))",
    }
    assert deliver(online, repo, additions, 15) == ["test/level.test.js::has a level"]


@pytest.mark.toolchains
def test_a_project_of_thousands_of_files(online, tmp_path):
    repo = source_of(tmp_path, "pygments", "2.19.2")
    assert len(git(repo, "ls-files").splitlines()) > 2000
    additions = {
        "pygments/util.py": "TAB = 8",
        "tests/test_tab.py": "from pygments import util\ndef test_it():\n    assert util.TAB == 8",
    }
    assert deliver(online, repo, additions, 4000) == ["tests.test_tab::test_it"]
