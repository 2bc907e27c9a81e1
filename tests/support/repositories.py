"""Small repositories to work on."""

import json
import os
import subprocess
import uuid
from pathlib import Path

from tests.support.components import ROOT

CALCULATOR = {
    "clawline.toml": 'test = "python3 run_tests.py"\nprotected = ["LICENSE", "vendor/"]\n',
    "run_tests.py": (ROOT / "cli/clawline/demo/sample/run_tests.py").read_text(),
    "LICENSE": "Free to use.\n",
    "calc.py": "def add(a, b):\n    return a + b\n",
    "tests/__init__.py": "",
    "tests/test_add.py": """import unittest
from calc import add

class AddTest(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)

    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
""",
}


def git(repo, *arguments):
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", "-C", repo, *arguments], env=env, text=True).strip()


def make_repository(path, files=CALCULATOR, *init_options):
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch=main", *init_options)
    git(path, "config", "user.name", "Owner")
    git(path, "config", "user.email", "owner@example.invalid")
    commit_files(path, files)
    return path


def commit_files(repo, files):
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_bytes(text.encode())
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message", "Change files")
    return git(repo, "rev-parse", "HEAD")


def branches(repo):
    return git(repo, "for-each-ref", "--format=%(refname:short)").split()


def changed_files(status):
    return git(status.repo, "diff", "--name-only", status.base, status.branch).split()


def subjects(status):
    """Of the delivered commits, the oldest first."""
    span = f"{status.base}..{status.branch}"
    return git(status.repo, "log", "--reverse", "--format=%s", span).splitlines()


def contents(repo):
    files = (path for path in repo.rglob("*") if path.is_file() and "objects" not in path.parts)
    return {str(path.relative_to(repo)): path.read_bytes() for path in files}


def register(stack, folder, settings=""):
    """`repo add`, and these lines in the file that it makes."""
    added = stack.cli("repo", "add", folder, "--name", uuid.uuid4().hex, "--json")
    file = Path(json.loads(added.stdout)["settings"])
    file.write_text(f"{file.read_text()}{settings}\n")
    return file


def check(stack, folder, **variables):
    return json.loads(stack.cli("repo", "check", folder, "--json", **variables).stdout)
