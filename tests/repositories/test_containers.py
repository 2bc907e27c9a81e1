"""Service containers and limits, on a real engine."""

import contextlib
import os
import tarfile
from pathlib import Path

import docker
import pytest

from clawline_shared.contracts.evidence import Project, Service
from clawline_shared.mirror import Mirror
from clawline_test_runner.bench import Bench
from clawline_test_runner.docker_sandbox import OWNER_LABEL, DockerSandbox
from tests.support.agent.puppet import DOUBLE
from tests.support.components import missing, program
from tests.support.repositories import check, commit_files, make_repository, register
from tests.support.rules import first, rework
from tests.support.stack import DELIVERED, SCRIPTED_AGENTS, Stack

SERVE = "python3 -m http.server 8000 --directory /etc"
REACH = "import socket, sys; socket.create_connection((sys.argv[1], 8000), 3)"
TESTS = """import socket, unittest, urllib.request

class ServiceTest(unittest.TestCase):
    def test_the_service_answers(self):
        with urllib.request.urlopen("http://store:8000/os-release") as reply:
            self.assertIn(b"NAME", reply.read())

    def test_there_is_no_way_out(self):
        self.assertEqual([name for _, name in socket.if_nameindex() if "eth" in name], [])
        with self.assertRaisesRegex(OSError, "unreachable"):
            socket.create_connection(("OUTSIDE", 8000), 3)
"""


@pytest.fixture
def engine(image):
    with contextlib.closing(docker.from_env()) as client:
        yield client


@pytest.fixture
def outside(engine, image):
    """The address of a listener that an ordinary container does reach."""
    listener = engine.containers.run(image, SERVE, detach=True)
    try:
        listener.reload()
        address = listener.attrs["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
        attempt = f"python3 -c '{REACH}' {address} && exit"
        script = f"for n in $(seq 100); do {attempt}; sleep 0.1; done; false"
        engine.containers.run(image, ["sh", "-c", script], remove=True)
        yield address
    finally:
        listener.remove(force=True)


@pytest.fixture
def docked(tmp_path, image):
    given = {"CLAWLINE_SANDBOX": "docker", "CLAWLINE_SANDBOX_IMAGE": image}
    return Stack(tmp_path / "home", **SCRIPTED_AGENTS | given)


def services_left(engine, name):
    containers = engine.api.containers(all=True, filters={"label": OWNER_LABEL})
    return [each for each in containers if each["Names"][0].endswith((f"-{name}", "-network"))]


def test_tests_reach_their_service_and_nothing_outside(docked, repo, image, engine, outside):
    commit_files(repo, {"tests/test_service.py": TESTS.replace("OUTSIDE", outside)})
    settings = f"""memory_gb = 0.5
        pids = 100
        [services.store]
        image = "{image}"
        command = ["sh", "-c", "sleep $WAIT; exec {SERVE}"]
        variables.WAIT = 1
        port = 8000"""
    register(docked, repo, settings)
    with docked.start():
        status = docked.run(repo, first(DOUBLE), flow="fast")
        assert status.outcome == DELIVERED, status.reason
        sandbox = docked.report(status).tests.evidence.sandbox
        assert "with_services python3 run_tests.py" in docked.briefs(status, "developer")[0]
    assert (status.tests["passed"], status.tests["failed"]) == (4, 0)
    assert (sandbox.network, sandbox.memory_bytes, sandbox.pids) == ("none", 2**29, 100)
    assert sandbox.services["store"].startswith(f"{image} sha256:")
    assert not services_left(engine, "store")


async def test_an_agents_shell_has_the_services_only_when_it_asks(image, tmp_path):
    (tmp_path / "objects").mkdir()
    service = Service(image=image, command=SERVE.split(), ready=f"python3 -c '{REACH}' store")
    with contextlib.closing(DockerSandbox(tmp_path.name)) as sandbox:
        project = Project(test="true", services={"store": service})
        bench, script = (
            Bench(sandbox, Mirror(tmp_path), project, image, 60),
            f"python3 -c '{REACH}' 127.0.0.1",
        )
        assert "ConnectionRefusedError" in (await bench.run(script, [], 60)).text
        assert (await bench.run(f"cd /; with_services {script}", [], 60)).exit_code == 0


def test_a_service_that_dies_is_named_with_its_last_lines(docked, repo, image, engine):
    dying = 'command = ["sh", "-c", "echo no password set; exit 4"], port = 5432'
    register(docked, repo, f'services.db = {{ image = "{image}", {dying} }}')
    assert check(docked, repo)["message"] == (
        "The container of `services.db` exited with 4. Its last lines:\nno password set"
    )
    assert not services_left(engine, "db")


@pytest.mark.toolchains
def test_a_node_project_with_postgresql(docked, tmp_path, engine, image):
    """As in the official image, the server starts as root, takes its folder and drops to a user."""
    postgres = os.environ.get("TEST_POSTGRES") or missing("PostgreSQL")
    prefixes = [Path(postgres), Path(program("node")).parents[1]]
    with tarfile.open(tmp_path / "tools.tar", "w") as archive:
        for prefix in prefixes:  # Each works only at its own path, which any user must reach.
            for parent in reversed(prefix.parents[:-1]):
                folder = archive.gettarinfo(parent)
                folder.mode |= 0o555
                archive.addfile(folder)
            archive.add(prefix)
    container = engine.containers.create(image, "true")
    with (tmp_path / "tools.tar").open("rb") as archive:
        container.put_archive("/", archive)
    changes = [f"ENV PATH={prefixes[0]}/bin:{prefixes[1]}/bin:/usr/bin:/bin", "EXPOSE 5432"]
    built = container.commit("clawline-test", "postgres", changes=changes)
    container.remove()
    start = "install -d -o nobody /data && exec setpriv --reuid nobody sh -c "
    start += "'initdb -A trust -U app /data && exec postgres -D /data -k /tmp'"
    files = {
        "clawline.toml": f"""image = "clawline-test:postgres"
            variables.DATABASE_URL = "postgresql://app@db/postgres"
            services.db.image = "clawline-test:postgres"
            services.db.command = ["sh", "-c", "{start}"]""",
        "package.json": '{"workspaces": ["query"], "scripts": {"test": "node --test"}}',
        "query/package.json": '{"name": "query", "version": "1.0.0"}',
        "query/index.js": 'module.exports = "create table t as select 42; table t";',
        "db.test.js": """require("node:test")("answers", (t) => t.assert.match(
            require("child_process").execFileSync(
              "psql", [process.env.DATABASE_URL, "-c", require("query")], { encoding: "utf8" }
            ), / 42\\n/));""",
    }
    repo = make_repository(tmp_path / "project", files)
    mend = rework("sed -i 's/41/6 * 7/' query/index.js")
    try:
        with docked.start():
            status = docked.run(repo, first("sed -i s/42/41/ query/index.js"), mend, flow="fast")
            assert status.outcome == DELIVERED, status.reason
            assert "fail: db.test.js::answers." in docked.briefs(status, "developer")[1]
    finally:
        built.remove(force=True)
    assert (status.tests["passed"], status.tests["failed"]) == (1, 0)


def test_an_image_that_cannot_be_had_is_named_with_its_key(docked, repo):
    # The engine refuses this name itself, and asks no registry.
    register(docked, repo, 'services.db.image = "postgres::17"')
    found = check(docked, repo)
    assert found["code"] == "IMAGE_MISSING"
    assert "postgres::17 cannot be pulled" in found["message"]
    assert "`services.db.image`" in found["message"]
