"""Retention, backups, and a database that cannot grow."""

import contextlib
import json
import os
import sqlite3
import tarfile
import urllib.request

import pytest

from clawline_shared.errors import ClawlineError
from tests.orchestrator.world import World
from tests.support.repositories import git
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, Stack, eventually, paused


def worktrees(stack):
    return list(stack.layout.root.glob("worktrees/*"))


def age(stack, *statuses):
    """Make the workflows, and every blob, years old."""
    with contextlib.closing(sqlite3.connect(stack.layout.database)) as database, database:
        database.executemany(
            "UPDATE workflow SET body = json_set(body, '$.updated_at', '2020-01-01T00:00:00Z') "
            "WHERE id = ?",
            [[status.workflow_id] for status in statuses],
        )
    for path in stack.layout.blobs.glob("*/*"):
        os.utime(path, (0, 0))


def test_gc_removes_old_logs_and_keeps_records_commits_and_open_work(tmp_path, repo):
    with Stack(tmp_path / "home", **SCRIPTED_AGENTS) as stack:
        noisy = {"test_command": "echo only the old one says this; python3 run_tests.py"}
        old = stack.start().run(repo, flow="fast", **noisy)
        waiting, new = stack.run(repo, checkpoints=["requirements"]), stack.run(repo, flow="fast")
        eventually(lambda: not worktrees(stack))
        going, folder = paused(stack, repo)
        (stack.layout.worktree("wf-unknown", "t1", "r1") / "repo").mkdir(parents=True)
        age(stack, old, waiting)

        removed = json.loads(stack.cli("gc", "--json").stdout)
        assert (removed["workflows' logs"], removed["worktrees"], removed["checkpoints"]) == (
            1,
            1,
            2,
        )
        kept = b"".join(path.read_bytes() for path in stack.layout.blobs.glob("*/*"))
        assert b"only the old one" not in kept
        assert not (stack.layout.blobs.parent / old.workflow_id).exists()
        assert stack.report(old).status.commit == git(repo, "rev-parse", old.branch)

        (folder / "go").touch()
        assert stack.wait(going).outcome == stack.decide(waiting, "approve").outcome == DELIVERED
        assert stack.cli("audit").returncode == 0
        stack.stop()
        events = stack.start().cli("events").stdout
        assert [each.workflow_id in events for each in (old, waiting, new)] == [False, True, True]

        def on_the_board():
            with (
                contextlib.suppress(OSError),
                urllib.request.urlopen(f"{stack.settings.monitor_url}api/workflows") as reply,
            ):
                return len(json.load(reply)["workflows"])

        assert eventually(on_the_board) == 3


def test_a_backup_taken_mid_run_restores_whole_and_holds_no_key(tmp_path, repo):
    file, key = tmp_path / "backup.tar.gz", "a-key-that-stays-at-home"
    with Stack(tmp_path / "one", **SCRIPTED_AGENTS, OPENCLAW_LLM_API_KEY=key) as one:
        done = one.start().run(repo)
        going, _ = paused(one, repo)
        assert one.cli("backup", file).returncode == 0
        assert "File exists" in one.cli("backup", file).stderr
        assert "Restore into an empty home" in one.cli("restore", file).stderr
        report = one.report(done)
        one.stop(kill=True)
    with tarfile.open(file) as archive:
        saved = b"".join(archive.extractfile(each).read() for each in archive if each.isfile())
    secrets = [
        key,
        one.layout.capability.read_text(),
        one.layout.credential("ticket.key").read_text(),
    ]
    assert not any(secret.strip().encode() in saved for secret in secrets)

    with Stack(tmp_path / "two", **SCRIPTED_AGENTS, CLAWLINE_LEASE_SECONDS=2) as two:
        (cut := tmp_path / "cut.tar.gz").write_bytes(file.read_bytes()[:-2000])
        assert "no whole backup" in two.cli("restore", cut).stderr
        assert two.cli("restore", file).returncode == 0
        assert two.start().report(done) == report
        assert two.wait(going).outcome == DELIVERED
        assert two.cli("audit").returncode == 0
        assert done.workflow_id in two.cli("events").stdout


def test_a_database_that_cannot_grow_loses_nothing(tmp_path):
    with contextlib.closing(World(tmp_path)) as world:
        workflow = world.submit()
        (pages,) = world.database.execute("PRAGMA page_count").fetchone()
        job = world.work_until(lambda job: job.work.kind == "turn")
        world.database.execute(f"PRAGMA max_page_count = {pages}")

        def fill():
            while True:
                world.submit()

        with pytest.raises(ClawlineError, match="once its disk has room"):
            fill()
        world.database.execute("PRAGMA max_page_count = 1000000")
        world.engine.settle(world.settlement(job))
        world.work_until()
        assert world.state(workflow).workflow.outcome == DELIVERED
