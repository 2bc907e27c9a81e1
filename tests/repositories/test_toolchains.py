"""Each layout, with its real tools: a break is caught by name, and the mended change delivered."""

import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.version import Version

from tests.support.components import missing, program
from tests.support.registries import PASSWORD, serving
from tests.support.repositories import changed_files, check, commit_files, make_repository, register
from tests.support.rules import first, rework
from tests.support.stack import DELIVERED, Stack

slow = pytest.mark.toolchains


def break_and_mend(stack, repo, source, test, *, skipped=0):
    """`source` holds `a + b`, which `test` checks. Another test passes, and one always fails."""
    broken = first(f"sed -i 's/a + b/a - b/' {source}")
    # The agent's own shell has the dependencies too, and what it builds stays out of the commit.
    own_run = "sed -n 's/^The host tests with: //p' ../input/prompt.md | sh"
    mended = rework(f"sed -i 's/a - b/b + a/' {source}; {own_run} 2>&1; true")
    status = stack.run(repo, broken, mended, flow="fast")
    assert status.outcome == DELIVERED, status.reason
    assert f"These tests fail: {test}." in stack.briefs(status, "developer")[1]
    counts = [status.tests[name] for name in ("passed", "failed", "skipped")]
    assert (counts, changed_files(status)) == ([2, 1, skipped], [source])
    run = stack.agent_runs(status, "developer")[-1]
    assert "old" in (stack.artifacts(status, run) / "output-1.log").read_text().lower()
    return status


def node_project(script, prelude, **package):
    cases = """describe("calc", () => {
      it("adds", () => assert.equal(add(1, 2), 3));
      it("has <zero>", () => assert.equal(add(0, 0), 0));
      it("old failure", () => assert.fail());
      it.skip("later", () => {});
    });"""
    return {
        "package.json": json.dumps({"name": "top", "scripts": {"test": script}, **package}),
        "calc/package.json": '{"name": "calc", "version": "1.0.0"}',
        "calc/index.js": "exports.add = (a, b) => a + b;\n",
        "test/calc.test.js": f"{prelude}\n{cases}",
    }


REQUIRE = 'const assert = require("assert"), { add } = require("calc");'
NODE_TEST = f'{REQUIRE} const {{ describe, it }} = require("node:test");'
IMPORT = """import assert from "assert"; import { add } from "calc";
import { describe, it } from "vitest";"""


@pytest.mark.parametrize(
    ("script", "prelude", "tools"),
    [
        ("node --test --test-reporter=tap", NODE_TEST, {}),
        pytest.param("jest", REQUIRE, {"jest": "30"}, marks=slow),
        pytest.param("mocha --no-warnings && echo done", REQUIRE, {"mocha": "11"}, marks=slow),
        pytest.param("vitest", IMPORT, {"vitest": "3"}, marks=slow),
    ],
    ids=["node", "jest", "mocha", "vitest"],
)
def test_npm_with_a_workspace(online, tmp_path, script, prelude, tools):
    files = node_project(script, prelude, workspaces=["calc"], devDependencies=tools)
    repo = make_repository(tmp_path / "project", files)
    subprocess.run([program("npm"), "install", "--package-lock-only"], cwd=repo, check=True)
    commit_files(repo, {})
    break_and_mend(online, repo, "calc/index.js", "test/calc.test.js::calc > adds", skipped=1)


@slow
@pytest.mark.parametrize("link", ["workspace:*", "file:calc"])
def test_pnpm(online, tmp_path, link):
    files = node_project("mocha", REQUIRE, devDependencies={"mocha": "11", "calc": link})
    files["pnpm-workspace.yaml"] = "packages: [calc]"
    repo = make_repository(tmp_path / "project", files)
    lock = [program("npx"), "--yes", "pnpm@10", "install", "--lockfile-only"]
    subprocess.run(lock, cwd=repo, check=True)
    commit_files(repo, {})
    break_and_mend(online, repo, "calc/index.js", "test/calc.test.js::calc > adds", skipped=1)


@slow
@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_python_gets_its_locked_versions(online, tmp_path, tool):
    project = """[project]
        name = "calc"
        version = "1"
        requires-python = ">=3.11"
        dependencies = ["six==1.15.0"]
        [dependency-groups]
        test = ["idna"]
        [build-system]
        requires = ["poetry-core"]
        build-backend = "poetry.core.masonry.api" """
    files = {
        "pyproject.toml": project,
        "src/calc/__init__.py": "def add(a, b):\n    return a + b\n",
        "tests/test_calc.py": "import calc, idna, six\ndef test_add(): assert calc.add(1, 2) == 3\n"
        "def test_locked(): assert six.__version__ == '1.15.0'\ndef test_old(): assert False\n",
    }
    repo = make_repository(tmp_path / "project", files)
    for text in (project, project.replace("==1.15.0", "")):  # Then only the lock holds it back.
        (repo / "pyproject.toml").write_text(text)
        subprocess.run([program(tool), "lock"], cwd=repo, check=True)
    commit_files(repo, {})
    break_and_mend(online, repo, "src/calc/__init__.py", "tests.test_calc::test_add")

    # The same versions come from a package source, in the place of the lock's own registry.
    wheels = tmp_path / "wheels"
    wanted = [tool, "poetry-plugin-export", "six==1.15.0", "idna", "pytest"]
    subprocess.run([sys.executable, "-m", "pip", "download", "-qd", wheels, *wanted], check=True)
    other = Stack(tmp_path / "home", CLAWLINE_SANDBOX="bwrap", CLAWLINE_PACKAGE_SOURCE=wheels)
    found = check(other, repo)
    assert found["ok"], found
    assert found["tests"]["results"]["passed"] == 2


@pytest.fixture
def served(tmp_path):
    """A folder, and its address as a registry."""
    (folder := tmp_path / "registry").mkdir()
    with serving(folder) as address:
        yield folder, f"http://{address}"


@slow
def test_go(online, tmp_path, served):
    (versions := served[0] / "example.test/zero/@v").mkdir(parents=True)
    (versions / "v1.0.0.mod").write_text("module example.test/zero\n")
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as module:
        module.writestr("example.test/zero@v1.0.0/zero.go", "package zero\nconst Zero = 0\n")
    files = {
        "go.mod": "module example.test/calc\ngo 1.21\nrequire example.test/zero v1.0.0\n",
        "calc.go": "package calc\nfunc Add(a, b int) int { return a + b }\n",
        "calc_test.go": """package calc
            import ("fmt"; "testing"; "example.test/zero")
            func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }
            func TestZero(t *testing.T) { fmt.Print("no newline", Add(zero.Zero, 0)) }
            func TestLater(t *testing.T) { t.Skip() }""",
        "sub/sub_test.go": 'package sub\nimport "testing"\nfunc TestOld(t *testing.T) { panic(1) }',
    }
    repo = make_repository(tmp_path / "project", files)
    env = {**online.env, "GOPROXY": served[1], "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    tidy = [program("go"), "mod", "tidy"]
    subprocess.run(tidy, cwd=repo, env=env | {"GOMODCACHE": tmp_path / "modules"}, check=True)
    commit_files(repo, {})
    register(online, repo, f"variables = {{ GOPROXY = '{served[1]}', GOSUMDB = 'off' }}")
    break_and_mend(online, repo, "calc.go", "example.test/calc::TestAdd", skipped=1)


@slow
def test_rust(online, tmp_path, served):
    program("cargo")
    folder, address = served
    (crate := tmp_path / "zero-1.0.0/src").mkdir(parents=True)
    (crate / "lib.rs").write_text("pub const ZERO: i32 = 0;")
    (crate.parent / "Cargo.toml").write_text('[package]\nname = "zero"\nversion = "1.0.0"')
    subprocess.run(["tar", "czf", folder / "zero", "-C", tmp_path, "zero-1.0.0"], check=True)
    (folder / "config.json").write_text(json.dumps({"dl": f"{address}/{{crate}}"}))
    (folder / "ze/ro").mkdir(parents=True)
    digest = hashlib.sha256((folder / "zero").read_bytes()).hexdigest()
    entry = {"name": "zero", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    (folder / "ze/ro/zero").write_text(json.dumps(entry))
    files = {
        ".cargo/config.toml": f'registries.own.index = "sparse+{address}/"',
        "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n'
        '[dependencies]\nzero = { version = "1", registry = "own" }',
        "src/lib.rs": """/// ```
            /// assert_eq!(calc::add(zero::ZERO, 0), 0);
            /// ```
            pub fn add(a: i32, b: i32) -> i32 { a + b }
            #[test] fn old() { panic!() }
            #[test] #[ignore = "later"] fn later() {}""",
        "tests/sums.rs": "#[test] fn adds() { assert_eq!(calc::add(1, 2), 3) }",
    }
    repo = make_repository(tmp_path / "project", files)
    break_and_mend(online, repo, "src/lib.rs", "sums::adds", skipped=1)


@slow
def test_maven(online, tmp_path):
    """Debian's Java libraries stand in for Maven Central, behind a password and a private CA."""
    program("mvn")
    debian, plugins = Path("/usr/share/maven-repo"), ""
    for name in ("resources", "compiler", "surefire"):
        found = debian.glob(f"org/apache/maven/plugins/maven-{name}-plugin/*/*.jar")
        newest = max((jar.parent.name for jar in found), key=Version, default=None)
        version = newest or missing(f"Debian's maven-{name}-plugin")
        plugins += f"<plugin><artifactId>maven-{name}-plugin</artifactId>"
        plugins += f"<version>{version}</version></plugin>"
    files = {
        "pom.xml": f"""<project><modelVersion>4.0.0</modelVersion>
            <groupId>test</groupId><artifactId>calc</artifactId><version>1</version>
            <properties><maven.compiler.source>11</maven.compiler.source>
              <maven.compiler.target>11</maven.compiler.target></properties>
            <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
              <version>4.13.2</version></dependency></dependencies>
            <build><plugins>{plugins}</plugins></build></project>""",
        "src/main/java/Calc.java": "class Calc { static int add(int a, int b) { return a + b; } }",
        "src/test/java/CalcTest.java": """import org.junit.*;
            public class CalcTest {
              @Test public void adds() { Assert.assertEquals(3, Calc.add(1, 2)); }
              @Test public void zero() { Assert.assertEquals(0, Calc.add(0, 0)); }
              @Test public void old() { Assert.fail(); }
            }""",
    }
    repo = make_repository(tmp_path / "project", files)
    (settings := online.home / "setup-home/.m2/settings.xml").parent.mkdir()
    with serving(debian, "Authorization", online.home / "ca.pem") as address:
        settings.write_text(
            f"""<settings><mirrors><mirror><id>company</id><mirrorOf>*</mirrorOf>
              <url>https://{address}</url></mirror></mirrors>
            <servers><server><id>company</id><username>me</username>
              <password>{PASSWORD}</password></server></servers></settings>"""
        )
        break_and_mend(online, repo, "src/main/java/Calc.java", "CalcTest::adds")
