"""Python projects are set up as they declare, and tested as built from the commit."""

import shlex

import pytest

from clawline_agent_runner.python_setup import python_setup
from clawline_shared.errors import ClawlineError
from tests.support.agent.puppet import DOUBLE
from tests.support.components import program
from tests.support.repositories import changed_files, git, make_repository
from tests.support.rules import first, rework
from tests.support.stack import DELIVERED

BUILT = {
    "pyproject.toml": """[build-system]
requires = ["setuptools", "setuptools-scm"]
[project]
name = "calc"
dynamic = ["version", "optional-dependencies"]
[tool.setuptools_scm]
version_file = "src/calc/_version.py"
""",
    "setup.py": """from setuptools import Extension, setup
setup(ext_modules=[Extension("calc.fast", ["fast.c"])], extras_require={"test": ["six"]})
""",
    ".gitignore": "*.so\n",
    "fast.c": "int add(int a, int b) { return a + b; }\n",
    "src/calc/__init__.py": "from calc._version import version\n",
    "tests/test_built.py": """import ctypes, importlib.util, six, calc

def test_version():
    assert calc.version.startswith("4.2.")

def test_add():
    assert ctypes.CDLL(importlib.util.find_spec("calc.fast").origin).add(1, 2) == 3
""",
}


def test_a_version_file_and_an_extension_are_built_from_the_commit_under_test(stack, tmp_path):
    program("cc")
    repo = make_repository(tmp_path / "built", BUILT)
    git(repo, "tag", "--annotate", "--message=Release", "v4.2.0")
    breaking = first("python -m pytest && sed -i 's/a + b/a - b/' fast.c")
    status = stack.run(repo, breaking, rework("sed -i 's/a - b/b + a/' fast.c"), flow="fast")
    assert status.outcome == DELIVERED, status.reason
    _, back = stack.briefs(status, "developer")
    assert "These tests fail: tests.test_built::test_add." in back
    assert (status.tests["passed"], changed_files(status)) == (2, ["fast.c"])


def test_an_app_that_cannot_be_built_gets_its_dependencies(stack, tmp_path):
    files = {
        "pyproject.toml": '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]\n',
        "calc.py": "import six\n",
        "server.py": "",
        "tests/test_calc.py": "def test_it_loads():\n    import calc\n",
    }
    status = stack.run(make_repository(tmp_path / "app", files), flow="fast")
    assert (status.outcome, status.tests["passed"]) == (DELIVERED, 1)


def test_a_first_requirements_file_is_installed_once_it_is_approved(stack, repo):
    needs_six = first(f"echo six > requirements.txt; echo 'import six' >> calc.py; {DOUBLE}")
    reviewer = {"duty": "review", "run": "python3 -c 'import six'"}
    status = stack.run(repo, needs_six, reviewer, flow="fast")
    assert "Dependency files changed: requirements.txt" in status.reason
    assert stack.decide(status, "approve").outcome == DELIVERED


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        ({"setup.py": "setup(extras_require=dict(tests=['a'], dev=['b']))"}, "-e .[tests]"),
        ({"setup.py": "more['dev'] = ['a']\nsetup(extras_require=more)"}, "-e .[dev]"),
        (
            {
                "tox.ini": "[testenv]\r\ndeps=a>=1 # Why\r\n py27: b\r\n -r{toxinidir}/t.txt",
                "t.txt": "",
            },
            "a>=1 -r t.txt",
        ),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting = a"}, "-e .[testing]"),
        (
            {
                "pyproject.toml": """[dependency-groups]
                test = ["a", {include-group = "Base_Set"}]
                base-set = ["b", {include-group = "test"}]
                docs = ["c"]"""
            },
            "a b",
        ),
        (
            {
                "pyproject.toml": """[build-system]
                [tool.poetry.group.test.dependencies]
                a = "^1.2"
                b = "^0.2.3"
                c = {version = "~1.2.3", extras = ["x"]}
                d = "2.*"
                e = "*"
                f = ">= 1, < 3" """
            },
            "a>=1.2,<2 b>=0.2.3,<0.3 c[x]>=1.2.3,<1.3 d==2.* e f>=1,<3 -e .",
        ),
        (
            {
                "pyproject.toml": """[build-system]
                [tool.poetry]
                package-mode = false
                dependencies = {python = "^3.11", a = "1.0"}
                dev-dependencies = {b = "*"}"""
            },
            "b a==1.0",
        ),
        (
            {
                "pyproject.toml": """tool.uv.package = false
                [project]
                name = "my_app"
                dependencies = ["a"]
                optional-dependencies = {test = ["my-app[more]"], more = ["b"]}"""
            },
            "a b",
        ),
    ],
)
def test_what_the_tests_need_is_found_wherever_it_is_declared(files, installed):
    command = python_setup(set(files), {name: text.encode() for name, text in files.items()})
    assert shlex.split(command) == f"pip install --quiet pytest {installed}".split()


@pytest.mark.parametrize("text", [b"[project", b"project = 1", b"[dependency-groups]\ntest = [1]"])
def test_a_malformed_pyproject_is_named(text):
    with pytest.raises(ClawlineError, match=r"pyproject\.toml is not valid"):
        python_setup({"pyproject.toml"}, {"pyproject.toml": text})


def test_a_project_with_gates_gets_its_linters_too():
    files = {"pyproject.toml": b'dependency-groups = {test = ["a"], dev = ["b"], docs = ["c"]}'}
    assert python_setup(set(files), files).endswith("pytest a")
    assert python_setup(set(files), files, checks=True).endswith("pytest a b")
