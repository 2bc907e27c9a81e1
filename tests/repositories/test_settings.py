"""`repo add` and `repo check`, and what a repository's settings do."""

import json
import subprocess

import pytest

from clawline_shared.errors import ClawlineError
from clawline_shared.project_file import parse_project_file
from clawline_test_runner.junit import read_cases
from tests.support.agent.puppet import DOUBLE
from tests.support.registries import PASSWORD, make_certificate, serving
from tests.support.repositories import (
    CALCULATOR,
    changed_files,
    check,
    commit_files,
    git,
    make_repository,
    register,
)
from tests.support.rules import first, rework
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, Stack


@pytest.fixture
def idle(tmp_path):
    """A home whose services are not running."""
    return Stack(tmp_path / "home", **SCRIPTED_AGENTS)


def test_a_first_try_needs_no_commit_and_no_services_and_set_up_runs_once(idle, repo):
    git(repo, "rm", "-q", "clawline.toml")
    commit_files(repo, {})
    file = register(idle, repo, 'Test = "python3 run_tests.py && cat $CLAWLINE_DEPS/stamp"')
    file.write_text(
        f'\ufeff{file.read_text()}setup = "date +%s%N > $CLAWLINE_DEPS/stamp"', newline="\r\n"
    )
    done = idle.cli("repo", "check", repo)
    assert done.returncode == 0, done.stdout + done.stderr
    for expected in (f"/stamp  [{file}]", "2 passed, 0 failed", f"edit {file}"):
        assert expected in done.stdout
    (stamp,) = idle.layout.sandbox.glob("dependencies/*/stamp")
    with idle.start():
        status = idle.run(repo, flow="fast")
        assert stamp.read_text() in idle.cli("show", status.workflow_id, "log").stdout
    assert (status.outcome, changed_files(status)) == (DELIVERED, ["calc.py"])


def test_a_wrong_setting_holds_a_workflow_before_any_agent_and_resume_reads_it_again(stack, repo):
    file = register(stack, repo, "tset_seconds = 1")
    good = file.read_text().replace("tset_seconds = 1", "")
    found = check(stack, repo)
    assert (found["ok"], found["code"]) == (False, "BAD_PROJECT_FILE")
    assert found["message"].startswith(f"{file}: tset_seconds: ")
    assert "Is it test_seconds?" in found["message"]
    status = stack.run(repo, flow="fast")
    for settings, reason in {
        "directory = 'api'": "has no folder api",
        "setup = 'seq 100; exit 3'": "\n99\n100",
        "setup = 'true'\nsetup_variables = ['UNSET_HERE']": "names UNSET_HERE, which is not set",
        "test = 'sleep 60'\ntest_seconds = 0.2": "Raise `test_seconds`",
        "lint = 'no-such-linter'": "Check `lint`",
        "services.db.image = 'postgres'": "bubblewrap cannot start",
    }.items():
        file.write_text(good + settings)
        status = stack.decide(status, "resume")
        assert (status.condition, status.phase) == ("HOLD", "INTAKE")
        assert reason in status.reason
    assert not stack.records(status).dispatches
    file.write_text(good)
    assert stack.decide(status, "resume").outcome == DELIVERED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("setup_variables = ['AWS_SECRET']", "belongs in the file that"),
        ("directory = '../other'", "inside the repository"),
        ("variables.PATH = '/x'", "sets PATH itself"),
        ("variables.'A B' = 1", "variables.A B"),
        ("memory_gb = nan", "memory_gb"),
        ("[services.DB]\nImage = 'a'\nprot = 1", "services.db.prot: .* Is it port"),
    ],
)
def test_a_bad_key_is_named(text, cause):
    with pytest.raises(ClawlineError, match=f"clawline.toml: .*{cause}"):
        parse_project_file(text.encode())


def test_a_monorepos_projects_have_their_own_directory_variables_and_gates(stack, tmp_path):
    files = {f"api/{name}": text for name, text in CALCULATOR.items()}
    files |= {
        "api/go.mod": "",
        "api/vendor/modules.txt": "",
        "web/package.json": "{}",
        "clawline.toml": "variables.A = 1",
    }
    repo = make_repository(tmp_path / "mono", files | {"api/lint.sh": "! grep -n TODO calc.py"})
    register(stack, repo / "web", "test = 'false'")
    own = stack.cli("repo", "check", repo / "api/tests", "--test-command", "true", "--json").stdout
    assert json.loads(own)["project"]["directory"] == "api"
    settings = """setup = ""
        test = 'test $A$B = 1true && python3 run_tests.py'
        variables.B = true
        lint = 'sh lint.sh'
        build = 'echo no compiler; false'"""
    register(stack, repo / "api", settings)
    assert "several projects" in stack.cli("repo", "check", repo).stderr

    untidy = first(f"cd api; {DOUBLE}; echo '# TODO' >> calc.py")
    status = stack.run(repo / "api/tests", untidy, rework("echo > api/lint.sh"), flow="fast")
    assert "The build command already exits with 1" in status.reason
    assert "no compiler" in stack.cli("show", status.workflow_id).stdout
    status = stack.decide(status, "approve")
    assert "The lint check, `sh lint.sh`, exited with 1." in stack.briefs(status, "developer")[1]
    assert "6:# TODO" in stack.briefs(status, "developer")[1]
    assert "may weaken the tests: changed api/lint.sh" in status.reason
    status = stack.decide(status, "approve")
    assert stack.report(status).tests.summary.endswith("lint passes; build fails")
    assert (status.outcome, status.tests["passed"]) == (DELIVERED, 2)


def test_credentials_a_proxy_and_a_ca_reach_set_up_and_nothing_else(idle, repo, tmp_path, wheels):
    certificate, home = make_certificate(tmp_path / "ca.pem"), tmp_path / "setup-home"
    home.mkdir()
    (home / ".npmrc").write_text("//registry/:_authToken=t0ken-in-a-file\n")
    with (
        serving(wheels, "Authorization", certificate) as registry,
        serving(wheels, "Proxy-Authorization") as proxy,
    ):
        given = {
            "PIP_FIND_LINKS": f"https://me:{PASSWORD}@{registry}/",
            "HTTP_PROXY": f"http://me:{PASSWORD}@{proxy}",
            "CLAWLINE_SETUP_CA": str(certificate),
            "CLAWLINE_SETUP_HOME": str(home),
        }
        # Only the proxy's password opens this address, so the request went by the proxy.
        by_proxy = f"python3 -c \"import urllib.request as u; u.urlopen('http://{proxy}/')\""
        file = register(idle, repo, "setup_variables = ['PIP_FIND_LINKS']")
        head = file.read_text() + "test = 'env; ls -A ~ /clawline; python3 -c \"import six\"'\n"

        def with_setup(setup):
            file.write_text(f"{head}setup = '''{setup} '''")
            return check(idle, repo, **given, NO_PROXY="", no_proxy="")

        found = with_setup(f"pip install -q --no-index --retries 0 six && {by_proxy}")
        assert found["ok"], found
        log = next(idle.layout.blobs.rglob(found["tests"]["log"]["sha256"])).read_text()
        assert "CLAWLINE_DEPS" in log
        assert not any(
            word in log.upper() for word in ("PROXY=HTTP", "FIND_LINKS", "NPMRC", "ACCESS")
        )

        head = head.replace("python3 -c", "echo")
        said = with_setup("cut -d= -f2 ~/.npmrc; echo $HTTP_PROXY | tr :@ '  '; false")["message"]
        assert "\n[redacted]\nhttp //me [redacted] 127.0.0.1" in said
        said = with_setup("cp ~/.npmrc $CLAWLINE_DEPS/kept")["message"]
        assert f"a credential of {home / '.npmrc'} to kept" in said
    kept = [path.read_bytes() for path in idle.layout.root.rglob("*") if path.is_file()]
    assert not any(secret in data for data in kept for secret in (PASSWORD.encode(), b"t0ken-in"))


@pytest.mark.parametrize(
    ("fixture", "counts"),
    [
        ("setUpClass(cls): raise OSError", (2, 1, 0)),
        ("setUpClass(cls): raise unittest.SkipTest", (2, 0, 1)),
        ("tearDownClass(cls): raise OSError", (3, 1, 0)),
    ],
)
def test_the_samples_runner_reports_a_broken_fixture(repo, fixture, counts):
    body = (
        f"class Broken(unittest.TestCase):\n @classmethod\n def {fixture}\n def test_a(self): 1\n"
    )
    (repo / "tests/test_broken.py").write_text(f"import unittest\n{body}")
    subprocess.run("CLAWLINE_JUNIT=out.xml python3 run_tests.py", shell=True, cwd=repo)
    found = list(read_cases([(repo / "out.xml").read_bytes()]).values())
    assert tuple(map(found.count, ["passed", "failed", "skipped"])) == counts
