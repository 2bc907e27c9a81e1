"""Progress, Ctrl-C, pipes and completion, as a person at a shell meets them."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.cli.terminal import Terminal
from tests.support.repositories import commit_files
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, Stack, eventually, paused

SPINNER_AND_CLOCK = r"[⠀-⣿] {}.* 0:00:\d\d"


def shell(stack, script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = stack.env | {"PATH": path}
    return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)


def offered_command(terminal):
    return terminal.shows(r"Rejoin (?:it )?with `clawline (.*?)`")[1].split()


def let_agents_go(stack):
    """The run may be adopted, or start again in a new folder."""
    with contextlib.suppress(FileNotFoundError):  # A run's folder goes when it ends.
        for started in stack.layout.root.glob("worktrees/*/*/*/repo/started"):
            started.with_name("go").touch()


def test_a_workflow_outlives_ctrl_c_on_its_watcher_and_on_up(tmp_path, repo):
    stack = Stack(tmp_path / "home", **SCRIPTED_AGENTS)
    with Terminal(stack, "up") as up:
        up.shows("Ready")
        status, _ = paused(stack, repo)
        with Terminal(stack, "status", status.workflow_id, "--wait") as first:
            first.shows(SPINNER_AND_CLOCK.format("developer-agent"))
            assert first.interrupt() == 130
            rejoin = offered_command(first)
        with Terminal(stack, *rejoin) as second:
            second.shows("DEVELOPMENT")
            assert up.interrupt() == 0
            up.shows("Unfinished workflows go on at the next `clawline up`")
            second.shows("Clawline has stopped")
            with stack.start():
                eventually(lambda: let_agents_go(stack) or DELIVERED in second.screen)
                assert second.ends() == 0
            assert "bus.error" not in second.screen


def test_ctrl_c_at_a_question_leaves_it_open(stack, repo):
    command = ["run", "-", "--repo", repo, "--checkpoint", "Requirements", "--wait"]
    with Terminal(stack, *command) as terminal:
        terminal.shows("Ctrl-D")
        terminal.type("Add double\n\x04")
        terminal.shows("\n> ")
        assert terminal.interrupt() == 3
        again = stack.cli(*offered_command(terminal), "--json")
    assert json.loads(again.stdout)["condition"] == "WAITING_HUMAN"


def test_ctrl_c_on_a_check_says_whether_it_goes_on(stack, repo, tmp_path):
    commit_files(repo, {"clawline.toml": 'test = "sleep 60"'})
    with Terminal(stack, "repo", "check", repo) as terminal:
        terminal.shows(SPINNER_AND_CLOCK.format("host: Run the baseline tests"))
        assert terminal.interrupt() == 130
        assert stack.cli("cancel", offered_command(terminal)[1]).returncode == 0
    with Terminal(Stack(tmp_path / "down", **SCRIPTED_AGENTS), "repo", "check", repo) as terminal:
        terminal.shows(r"Set-up and the tests 0:00:01")
        assert terminal.interrupt() == 130
        terminal.shows("nothing goes on")


def test_ctrl_c_ends_the_demo_and_the_events(stack, repo, tmp_path):
    with Terminal(Stack(tmp_path / "home", CLAWLINE_SANDBOX="bwrap"), "demo") as demo:
        demo.shows("INTAKE")
        assert demo.interrupt() == 1
        demo.shows("The demo was stopped")
    with Terminal(stack, "events", "--follow") as events:
        stack.submit(repo, flow="fast")
        events.shows("workflow.submitted")
        assert events.interrupt() == 0
        assert offered_command(events) == ["events", "--follow"]


def test_a_reader_that_leaves_early_gets_no_complaint(stack, repo):
    workflow = stack.run(repo, flow="fast").workflow_id
    gone, pipe = os.pipe()
    os.close(gone)
    with os.fdopen(pipe, "w") as output:
        for words in (["report", workflow], ["show", workflow, "diff"], ["events", "--follow"]):
            done = subprocess.run(
                [*stack.program, *words], env=stack.env, stdout=output, stderr=subprocess.PIPE
            )
            assert done.stderr == b""


def test_bash_completes_options_and_workflows(stack, repo, tmp_path):
    def complete(home, *words):
        done = shell(
            home,
            f"""eval "$(clawline --show-completion)"
            COMP_WORDS=(clawline {shlex.join(words)}) COMP_CWORD={len(words)}
            _clawline_completion clawline && echo "${{COMPREPLY[@]}}" """,
        )
        assert done.stderr == ""
        return done.stdout.split()

    workflow = stack.submit(repo, flow="fast").workflow_id
    assert complete(stack, "run", "--checkpoint", "a") == ["architecture"]
    assert complete(stack, "approve", workflow[:9]) == [workflow]
    assert complete(Stack(tmp_path / "down"), "approve", "") == []


def test_zsh_which_evaluates_its_completions_gets_no_text_of_a_request(stack, repo):
    workflow = stack.submit(repo, flow="fast", request="Add \\$(double)").workflow_id
    asking = "_CLAWLINE_COMPLETE=complete_zsh _TYPER_COMPLETE_ARGS='clawline status wf' clawline"
    offered = shell(stack, asking).stdout
    assert workflow in offered
    assert "double" not in offered
