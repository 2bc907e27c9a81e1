"""Bad input gets one line with the cure, and nothing is recorded."""

import json
import socket

import pytest

from tests.support.repositories import git
from tests.support.stack import SCRIPTED_AGENTS, Stack


def assert_refused(done, *words):
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    for word in words:
        assert word in line


def test_a_bad_request_or_repository_starts_nothing(stack, repo, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    assert_refused(stack.cli("run", "x", "--repo", tmp_path / "none"), "not a folder", "the path")
    assert_refused(stack.cli("run", "x", "--repo", empty), "not a git repository", "git init")
    git(empty, "init", "--quiet")
    assert_refused(stack.cli("run", "x", "--repo", empty), "has no commit")
    assert_refused(stack.cli("run", " \n", "--repo", repo), "request is empty")
    assert_refused(stack.cli("run", "-", "--repo", repo, stdin="x" * 200_000), "100000 characters")
    assert_refused(stack.cli("run", "--file", empty / "x", "--repo", repo), "x: No such file")
    assert_refused(stack.cli("run", "x", "--repo", repo, "--base", "--all"), "--base")
    assert_refused(stack.cli("run", "x", "--repo", repo, "--branch", "main"), "in the way")
    assert_refused(stack.cli("run", "x", "--repo", repo, "--branch", "a..b"), "not a valid name")
    assert_refused(stack.cli("status", "wf-none"), "`clawline status` lists them")
    assert json.loads(stack.cli("status", "--json").stdout) == []


def test_wrong_usage_exits_with_2(stack):
    assert stack.cli("run").returncode == 2
    assert stack.cli("serve", "nothing").returncode == 2
    assert stack.cli("run", "x", "--file", "x").returncode == 2
    assert stack.cli("run", "x", "--flow", "fast", "--checkpoint", "requirements").returncode == 2
    assert stack.cli("status", "--wait").returncode == 2


def test_a_second_up_is_refused(stack):
    assert_refused(stack.cli("up"), "Another `clawline up`")


@pytest.fixture
def stopped(tmp_path):
    return Stack(tmp_path / "home", **SCRIPTED_AGENTS)


def test_each_missing_part_is_named(stopped):
    assert_refused(stopped.cli("status"), "clawline init")
    stopped.cli("init")
    assert_refused(stopped.cli("status"), "No NATS server", "clawline up")
    assert json.loads(stopped.cli("status", "--json").stdout)["code"] == "NATS_DOWN"
    assert_refused(stopped.cli("up", CLAWLINE_BUDGET="lots"), "CLAWLINE_BUDGET='lots'")
    with socket.create_server(("127.0.0.1", stopped.settings.nats_port)):
        assert_refused(stopped.cli("up"), "already in use", "CLAWLINE_NATS_PORT")


def test_another_homes_server_is_told_apart(stack, stopped):
    stopped.cli("init")
    done = stopped.cli("status", CLAWLINE_NATS_PORT=str(stack.settings.nats_port))
    assert_refused(done, "serves another home")
