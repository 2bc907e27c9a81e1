"""What comes out is fit for a pull request, and can be taken through another round."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess
import sys
import urllib.request

from clawline_shared.contracts.commands import Revise, Status
from clawline_shared.submitting import new_command
from tests.support.agent.puppet import DOUBLE
from tests.support.repositories import (
    CALCULATOR,
    branches,
    changed_files,
    commit_files,
    contents,
    git,
    make_repository,
    subjects,
)
from tests.support.rules import BLOCKER, UNDECIDED, first, review, rework
from tests.support.stack import DELIVERED, eventually

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"
ON_FEEDBACK = {
    "duty": "development",
    "when": "test -e ../input/feedback.md",
    "run": "tail -n 1 ../input/feedback.md >> NOTES; echo >> NOTES",
}


def revise(stack, status, feedback, **fields):
    command = new_command(Revise, workflow=status.workflow_id, feedback=feedback, **fields)
    return stack.wait(stack.call(lambda client: client.ask("revise", command, Status)))


def blob(repo, name):
    return subprocess.check_output(["git", "-C", repo, "cat-file", "blob", name])


def test_crlf_scripts_a_submodule_and_uncommitted_work_give_only_the_intended_diff(stack, tmp_path):
    library = make_repository(tmp_path / "library", {"factor.py": "TWO = 2\n"})
    files = {
        "calc.py": CALCULATOR["calc.py"].replace("\n", "\r\n"),
        "notes.txt": "one\r\ntwo\r\n",
        "run.sh": "#!/bin/sh\necho old\n",
        "logo.bin": POINTER,
        ".gitattributes": "*.bin filter=lfs -text\n*.bat text eol=crlf\n",
        "tests/test_library.py": "from library.factor import TWO\n",
    }
    repo = make_repository(tmp_path / "mixed", CALCULATOR | files)
    (repo / "run.sh").chmod(0o755)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "library")
    git(repo, "commit", "-qam", "Add a library")
    commit_files(repo, {"tests/__init__.py": "# Tests.\n"})
    (repo / "library/factor.py").write_text("TWO = 3\n")
    git(repo / "library", "-c", "user.name=O", "-c", "user.email=o@o", "commit", "-qam", "Move on")
    (repo / "notes.txt").write_text("unsaved")
    (repo / "draft.txt").write_text("untracked")
    before = contents(repo)

    clumsy = rf"""set -e; grep -q 'TWO = 2' library/factor.py
        if ! grep -q LFS ../input/task.json; then
          {DOUBLE}; sed -i 's/\r//' calc.py notes.txt
          rm run.sh; printf '#!/bin/sh\necho new\n' > run.sh; printf 'echo\r\n' > run.bat
          rm -r library/*; mkdir dist .cache; touch dist/calc.whl .cache/a calc.o
          echo TWO = 2 > library/factor.py; touch library/more; echo image > logo.bin
        else git checkout logo.bin; rm -r library; fi"""
    status = stack.run(repo, first(clumsy), flow="fast")
    assert status.outcome == DELIVERED, status.reason
    assert "Git LFS keeps these paths: logo.bin" in stack.briefs(status, "developer")[1]
    assert git(repo, "diff", "--numstat", "--summary", "main", status.branch).split("\n") == [
        "3\t0\tcalc.py",
        "1\t0\trun.bat",
        "1\t1\trun.sh",
        " create mode 100644 run.bat",
    ]
    assert blob(repo, f"{status.branch}:calc.py").endswith(b"(a):\r\n    return 2 * a\r\n")
    assert blob(repo, f"{status.branch}:run.bat") == b"echo\n"
    assert (status.tests["passed"], status.tests["failed"]) == (2, 0)
    who = git(repo, "log", "-1", "--format=%an %ae %cn", status.branch)
    assert who == "Owner owner@example.invalid Owner"
    after = contents(repo)
    assert {name for name in {*after, *before} if after.get(name) != before.get(name)} == {
        f".git/refs/heads/{status.branch}",
        f".git/logs/refs/heads/{status.branch}",
    }


def test_a_mode_or_line_endings_that_are_the_whole_change_are_kept(stack, repo):
    (repo / "calc.py").chmod(0o755)
    commit_files(repo, {"notes.txt": "one\r\n"})
    for command, changed in [
        ("chmod -x calc.py", "calc.py"),
        ("echo one > notes.txt", "notes.txt"),
    ]:
        assert changed_files(stack.run(repo, first(command), flow="fast")) == [changed]


def test_lines_keep_their_endings(stack, repo):
    mixed = "".join(f"{n % 150}" + ("\r\n" if n % 3 else "\n") for n in range(30_000))
    plain = mixed.replace("\r", "")
    versions = [  # As it was, as the agent leaves it, and as it is committed.
        ("a\r\nb", "a\nc\nb", "a\r\nc\r\nb"),
        ("a\n", "a\r\nb\r\n", "a\nb\n"),
        ("a\n", "a\nGET /\r\n", "a\nGET /\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nnew\nc\n", "a\r\nb\nnew\r\nc\r\n"),
        ("a\r\nb\nc\r\nd\ne", "b\nd\ne\nf", "b\nd\ne\nf"),
        ("a\r\n\0", "b\n\0", "b\n\0"),
        (mixed, f"new\n{plain}end\n", f"new\r\n{mixed}end\r\n"),
    ]
    for place, folder in enumerate(["files", "edits"]):
        commit_files(repo, {f"{folder}/{n}": each[place] for n, each in enumerate(versions)})
    status = stack.run(repo, first("cp edits/* files"), flow="fast")
    for number, (_, _, fitted) in enumerate(versions):
        assert blob(repo, f"{status.branch}:files/{number}") == fitted.encode()


def test_a_change_past_the_limit_is_refused_before_the_mirror_takes_it(stack, repo):
    huge = {"duty": "development", "attempt": 1, "run": "truncate -s 257M dump.sql; echo >a"}
    status = stack.run(repo, huge, flow="fast")
    assert changed_files(status) == ["calc.py"]
    assert "The largest is dump.sql" in stack.briefs(status, "developer")[1]
    mirror = stack.layout.mirror(stack.records(status).workflow["repository"])
    sizes = git(mirror, "cat-file", "--batch-all-objects", "--batch-check=%(objectsize)")
    assert max(map(int, sizes.split())) < 10_000
    (kept,) = eventually(lambda: re.findall(r"refs/\S+-unfinished", git(mirror, "for-each-ref")))
    assert git(mirror, "diff", "--name-only", f"{kept}^", kept).split() == ["a"]


def test_corrections_are_folded_into_their_tasks_before_they_are_tested_and_reviewed(stack, repo):
    plan = [
        {"id": f"T{n}", "title": title, "instructions": "Go.", "criteria": ["AC-1"]}
        for n, title in enumerate(["Add double", "Describe it", "Add scratch"])
    ]
    coverage = [{"criterion": "AC-1", "tests": ["DoubleTest::test_double"]}]
    status = stack.run(
        repo,
        {"duty": "design", "plan": plan},
        {"title": "Describe it", "run": "echo Dubles > README"},
        {"title": "Add scratch", "run": "echo x > scratch"},
        review(BLOCKER, when="! test -e helper.py"),
        rework("echo '# Twice.' >> calc.py; rm scratch; touch helper.py"),
        {
            "duty": "testing",
            "result": {"summary": "So.", "subject": "Cover it", "coverage": coverage},
        },
    )
    assert subjects(status) == ["Add double", "Describe it", "Cover it"]
    assert blob(repo, f"{status.branch}~2:calc.py").endswith(b"# Twice.\n")
    assert changed_files(status) == ["README", "calc.py", "helper.py", "tests/test_double.py"]
    report, tip = stack.report(status), git(repo, "rev-parse", status.branch)
    assert report.reviews[-1].commit == report.tests.evidence.commit == tip
    assert stack.cli("audit", status.workflow_id).returncode == 0


def test_a_persons_commit_and_feedback_are_delivered_on_the_same_branch(stack, repo, tmp_path):
    one = stack.run(repo, ON_FEEDBACK, branch="feature")
    git(repo, "switch", "-q", "feature")
    own = commit_files(repo, {"MINE": "By hand.\n"})
    git(repo, "switch", "-q", "main")

    done = stack.cli("revise", one.workflow_id[3:9], "Explain doubling", "--wait", "--json")
    two = Status.model_validate_json(done.stdout)
    assert (two.outcome, two.branch, two.base) == (DELIVERED, "feature", one.base)
    assert git(repo, "rev-parse", "feature", "feature~1").split() == [two.commit, own]
    assert subjects(two) == ["Add double", "Test: Add double", "Change files", "Explain doubling"]
    assert branches(repo) == ["feature", "main"]
    assert not stack.agent_runs(two, "requirement") + stack.agent_runs(two, "architect")
    (developer,), reviewer = stack.briefs(two, "developer"), stack.briefs(two, "review")[0]
    assert all(
        text in developer for text in ("Explain doubling", "double(4) is 8", "One function.")
    )
    assert "+By hand." in reviewer
    report = stack.report(two)
    assert (report.feedback, report.criteria[0].proof) == (["Explain doubling"], "proven")
    assert report.tests.evidence.commit == two.commit
    assert json.loads(stack.cli("audit", two.workflow_id, "--json").stdout)["ok"]


def test_a_round_never_moves_a_branch_that_is_checked_out_or_rebased(stack, repo):
    one = stack.run(repo, ON_FEEDBACK, branch="feature", flow="fast")
    git(repo, "switch", "-q", "feature")
    two = revise(stack, one, "Second")
    assert (two.branch, git(repo, "rev-parse", "HEAD")) == (
        f"clawline/{two.workflow_id}",
        one.commit,
    )
    assert "feature is checked out" in two.reason
    assert not git(repo, "status", "--porcelain")

    git(repo, "merge", "-q", "--ff-only", two.branch)
    git(repo, "config", "user.name", "Colleague")
    tip = commit_files(repo, {"THEIRS": "By hand.\n"})
    git(repo, "config", "user.name", "Owner")
    git(repo, "switch", "-q", "main")
    clashing = commit_files(repo, {"THEIRS": "Otherwise.\n"})
    three = revise(stack, two, "Third", onto=clashing)
    assert three.condition == "HOLD"
    assert f'{tip[:12]}, "Change files", conflicts' in three.reason
    git(repo, "rm", "-q", "THEIRS")
    newer = commit_files(repo, {"UPSTREAM": ""})
    three = stack.decide(three, "resume", base="main")
    assert (three.outcome, three.base, git(repo, "rev-parse", "feature")) == (DELIVERED, newer, tip)
    assert subjects(three) == ["Add double", "Second", "Change files", "Third"]
    assert git(repo, "log", "-1", "--format=%an %cn", f"{three.branch}~1") == "Colleague Owner"


def test_a_round_does_not_excuse_a_test_that_the_person_broke(stack, repo):
    mend = rework("sed -i 's/a - b/a + b/' calc.py")
    one = stack.run(repo, mend, ON_FEEDBACK, flow="fast")
    git(repo, "switch", "-q", one.branch)
    own = commit_files(repo, {"calc.py": (repo / "calc.py").read_text().replace("a + b", "a - b")})
    git(repo, "switch", "-q", "main")
    upstream = commit_files(repo, {"UPSTREAM": ""})
    git(repo, "switch", "-q", one.branch)
    git(repo, "merge", "-q", "--no-edit", "main")
    git(repo, "switch", "-q", "main")
    two = revise(stack, one, "Second")
    assert (two.outcome, two.base, two.branch) == (DELIVERED, upstream, one.branch)
    assert "test_add" in stack.briefs(two, "developer")[1]
    assert changed_files(two) == ["NOTES", "calc.py"]
    assert own in git(repo, "rev-list", two.branch)


def test_a_round_keeps_approved_dependencies_and_the_monitor_follows_it(stack, repo):
    git(repo, "rm", "-q", "clawline.toml")
    commit_files(repo, {"conftest.py": "", "requirements.txt": ""})
    needs_six = first(f"echo six > requirements.txt; echo 'import six' >> calc.py; {DOUBLE}")
    with_six = ON_FEEDBACK | {"run": "python3 -c 'import six' && touch NOTES"}
    one = stack.decide(stack.run(repo, with_six, needs_six), "approve")
    two = revise(stack, one, "Second")
    assert (two.outcome, two.branch) == (DELIVERED, one.branch), two.reason

    def on_the_page():
        address = f"{stack.settings.monitor_url}api/workflows/{two.workflow_id}"
        with urllib.request.urlopen(address) as reply:
            return DELIVERED in (text := reply.read().decode()) and text

    assert f"Keep the design of {one.workflow_id}" in eventually(on_the_page)


def test_a_stopped_workflow_shows_its_evidence_and_exports_its_work(stack, repo):
    commit_files(repo, {"dos.txt": "one\r\n"})
    hostile = BLOCKER | {"problem": "No docstring \x1b]0;title\x07"}
    status = stack.run(
        repo,
        first(f"{DOUBLE}; echo two >> dos.txt; echo I did it"),
        review(hostile, when=UNDECIDED),
        {"phase": "DEVELOPER_REWORK", "when": UNDECIDED, "run": "echo half > HALF; exit 1"},
        rework("grep -h 'Use the' ../input/decisions.txt > SEEN"),
    )
    assert (status.condition, status.evidence) == ("HOLD", ["diff", "findings", "transcript"])
    short = status.workflow_id[3:10]
    for topic, expected in {
        "requirements": "AC-1 (required, by test, unproven): double(4) is 8",
        "DESIGN": "T1 Add double (for AC-1)",
        "log": "test_zero",
    }.items():
        assert expected in stack.cli("show", short, topic).stdout
    stop = stack.cli("show", short).stdout
    for expected in ("+half", "blocker, calc.py:4 (open)", "# Task: Add double", "I did it"):
        assert expected in stop
    command = [sys.executable, "-m", "clawline", "show", short, "diff"]
    assert b"+two\r\n" in subprocess.check_output(command, env=stack.env)
    assert "\x1b" not in stack.cli("show", short, "findings").stdout

    assert "no branch to revise" in stack.cli("revise", short, "More").stderr
    assert "is in the way" in stack.cli("export", short, "--branch", "main").stderr
    made, again = (json.loads(stack.cli("export", short, "--json").stdout) for _ in range(2))
    assert made == again
    assert made["branch"] == f"clawline/unverified/{status.workflow_id}"
    exported = status.but(branch=made["branch"])
    assert changed_files(exported) == ["HALF", "calc.py", "dos.txt"]
    assert [each.split()[0] for each in subjects(exported)] == ["[unverified]"] * 2

    status = stack.decide(status, "resume", "Use the other way")
    assert b"Use the other way" in blob(repo, f"{status.branch}:SEEN")


def test_a_change_that_was_refused_for_a_credential_is_not_exported(stack, repo):
    status = stack.run(repo, first(f"echo ghp_{7:036} > key"), flow="fast")
    assert status.condition == "HOLD"
    assert "changed nothing" in stack.cli("export", status.workflow_id).stderr
    assert branches(repo) == ["main"]


def test_at_a_terminal_it_asks_in_place_and_ends_with_commands_that_work(stack, tmp_path):
    repo = make_repository(tmp_path / "it's here")
    ours, theirs = pty.openpty()
    command = ["run", "Add $(double) `now`", "--repo", repo, "--checkpoint=architecture", "--wait"]
    process = subprocess.Popen(
        [sys.executable, "-m", "clawline", *command],
        env={**stack.env, "TERM": "dumb"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
    )
    os.close(theirs)
    typed, screen = ["yes", "show design", "answer", "answer Keep it small", "Approve"], b""
    with (
        os.fdopen(ours, "r+b", buffering=0) as terminal,
        contextlib.suppress(OSError),  # Reading fails once the command has ended.
    ):
        while True:
            screen += terminal.read(4096)
            if screen.endswith(b"\n> "):
                terminal.write(f"{typed.pop(0)}\n".encode())
    text = screen.decode().replace("\r", "")
    assert (process.wait(), typed) == (0, []), text
    assert all(said in text for said in ("yes is none of", "Test strategy:", "answer is empty"))

    remote, tools = tmp_path / "remote.git", tmp_path / "bin"
    git(tmp_path, "init", "-q", "--bare", remote)
    git(repo, "remote", "add", "origin", remote)
    tools.mkdir()
    for name, script in {
        "gh": "printf '%s\\n' \"$@\"; cat",
        "clawline": f'{shlex.quote(sys.executable)} -m clawline "$@"',
    }.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    lines = [line[11:] for line in text[text.rindex("  Review ") :].splitlines()]
    script = "\n".join(line for line in lines if "FEEDBACK" not in line)
    env = {**stack.env, "PATH": f"{tools}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", script], env=env, text=True)
    for expected in ("+def double", "--base\nmain\n--title=Add $(double) `now`\n", "Keep it small"):
        assert expected in printed
    assert git(repo, "rev-parse", "main") == git(remote, "rev-list", "--all", "-1", "--topo-order")
