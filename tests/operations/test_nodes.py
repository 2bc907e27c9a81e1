"""Worker nodes that share no disk with the home node, and a NATS cluster."""

import contextlib
import json
import shutil

from tests.support.agent.puppet import DOUBLE
from tests.support.components import free_port
from tests.support.network import HOME_ADDRESS, certificate, machines
from tests.support.repositories import commit_files, git, make_repository
from tests.support.stack import DELIVERED, PAUSE, SCRIPTED_AGENTS, Stack, eventually, joining

ONLY_COORDINATES = {"CLAWLINE_AGENT_SLOTS": 0, "CLAWLINE_TEST_SLOTS": 0}


def printed(stack, *arguments):
    done = stack.cli(*arguments, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_two_nodes_share_a_workflow_that_is_delivered_after_one_is_cut_off(tmp_path):
    folders = [tmp_path / name for name in ("home", "east", "west")]
    tls = certificate(tmp_path, HOME_ADDRESS)
    with machines(*folders) as (switch, *others), contextlib.ExitStack() as running:
        repo = make_repository(folders[0] / "calculator")
        home = Stack(
            folders[0],
            switch.prefix,
            **SCRIPTED_AGENTS,
            **ONLY_COORDINATES,
            **tls,
            CLAWLINE_NATS_HOST=HOME_ADDRESS,
            CLAWLINE_NATS_PORT=4222,
            CLAWLINE_NATS_URL=f"tls://{HOME_ADDRESS}:4222",
            CLAWLINE_LEASE_SECONDS=5,
        )
        running.enter_context(home).start()
        for folder, machine in zip(folders[1:], others, strict=True):
            own = {"CLAWLINE_NATS_CA": tls["CLAWLINE_NATS_CA"], "CLAWLINE_AGENT_SLOTS": 1}
            own |= joining(home, folder.name)
            running.enter_context(Stack(folder, machine.prefix, **SCRIPTED_AGENTS, **own)).start()
        assert printed(home, "node", "list") == [{"name": n, "up": True} for n in ("east", "west")]

        plan = [
            {"id": n, "title": n, "instructions": "Go.", "criteria": ["AC-1"]} for n in ("T1", "T2")
        ]
        rules = [{"duty": "design", "plan": plan}]
        for name, work in (("T1", DOUBLE), ("T2", "echo > b.txt")):
            rules += [{"title": name, "attempt": 1, "run": f"{PAUSE}; {work}"}]
            rules += [{"title": name, "run": work}]
        request = f"Add double\n{json.dumps(rules)}"
        workflow = printed(home, "run", request, "--repo", repo)["workflow_id"]
        east, west = (
            eventually(lambda at=at: next(at.glob("runtime/worktrees/*/*/*/repo/started"), None))
            for at in folders[1:]
        )
        others[1].run("ip link set eth0 down")
        for started in (east, west):
            started.with_name("go").touch()

        status = printed(home, "status", workflow, "--wait")
        assert status["outcome"] == DELIVERED, status["reason"]
        changed = git(repo, "diff", "--name-only", "main", status["branch"]).split()
        assert changed == ["b.txt", "calc.py", "tests/test_double.py"]
        runs = printed(home, "snapshot", workflow)["workflows"][0]["runs"]
        developers = [(r["node"], r["code"]) for r in runs if "developer" in (r["session"] or "")]
        assert sorted(developers) == [("east", "DONE"), ("east", "DONE"), ("west", "LEASE_LOST")]
        assert home.cli("audit").returncode == 0

        others[1].run("ip link set eth0 up")
        eventually(lambda: not west.parent.exists(), 90)
        assert printed(home, "status", workflow)["commit"] == status["commit"]


def test_a_node_gets_only_the_commits_that_it_lacks_and_loses_its_tasks_when_removed(tmp_path):
    origin = make_repository(tmp_path / "origin")
    commit_files(origin, {"notes.txt": "A second commit."})
    git(tmp_path, "clone", "--quiet", "--depth=1", origin.as_uri(), repo := tmp_path / "shallow")
    settings = {**SCRIPTED_AGENTS, **ONLY_COORDINATES, "CLAWLINE_LEASE_SECONDS": 3}
    with Stack(tmp_path / "home", **settings) as home, contextlib.ExitStack() as running:
        home.start()
        east, node = (
            running.enter_context(Stack(tmp_path / name, **SCRIPTED_AGENTS, **joining(home, name)))
            for name in ("east", "west")
        )
        east.cli("init")
        east.start("test-runner").start("agent-runner")
        # With no ingest there, a finished turn waits for a service that never comes.
        status = home.submit(repo)
        eventually(lambda: any("ingest" in str(run["job"]) for run in home.records(status).runs))
        home.cli("node", "remove", "east")
        node.start()
        assert home.wait(status).outcome == DELIVERED
        codes = [(run["node"], run["code"]) for run in home.agent_runs(status, "requirement")]
        assert codes == [("east", "LEASE_LOST"), ("west", "DONE")]
        assert "refused this node" in east.cli("serve", "ingest").stderr

        def packed():
            (mirror,) = node.layout.root.glob("mirrors/*")
            return int(git(mirror, "count-objects", "-v").partition("in-pack: ")[2].split()[0])

        before = packed()
        git(repo, "config", "user.email", "owner@example.invalid")
        git(repo, "config", "user.name", "Owner")
        commit_files(repo, {"more.txt": "A third commit."})
        assert home.run(repo, flow="fast").outcome == DELIVERED
        assert 3 <= packed() - before <= 4  # The commit, its tree, its file, and a delta's base.


def test_off_loopback_nats_needs_tls(tmp_path):
    refused = Stack(tmp_path, **SCRIPTED_AGENTS, CLAWLINE_NATS_HOST="0.0.0.0").cli("up")
    assert "would send passwords and code in the clear" in refused.stderr


def test_a_cluster_outlives_one_of_its_servers(tmp_path, repo):
    ports, routes = [free_port() for _ in range(3)], [f"127.0.0.1:{free_port()}" for _ in range(3)]
    urls = ",".join(f"tls://127.0.0.1:{port}" for port in ports)
    shared = {**SCRIPTED_AGENTS, **certificate(tmp_path, "127.0.0.1"), "CLAWLINE_NATS_URL": urls}
    with contextlib.ExitStack() as running:
        home, *_ = servers = [
            running.enter_context(
                Stack(
                    tmp_path / str(n),
                    **shared,
                    CLAWLINE_NATS_PORT=ports[n],
                    CLAWLINE_NATS_ROUTES=",".join(routes[n:] + routes[:n]),
                )
            )
            for n in range(3)
        ]
        home.cli("init")
        for server in servers[1:]:
            shutil.copytree(home.layout.credential(""), server.layout.credential(""))
            server.start("nats")
        first = home.start().run(repo, flow="fast")
        servers[1].stop("nats", kill=True)
        second = eventually(lambda: home.cli("run", "Add double", "--repo", repo, "--json").stdout)
        assert DELIVERED in home.cli("status", json.loads(second)["workflow_id"], "--wait").stdout
        assert first.outcome == DELIVERED
        assert first.workflow_id in home.cli("events").stdout
