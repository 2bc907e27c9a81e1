"""docker-compose.yml on a real engine. Only the model is scripted."""

import json
import os
import re
import subprocess

import pytest

from tests.compose.images import fresh_clone, stand_ins
from tests.support.components import free_port, missing, program
from tests.support.stack import DELIVERED, clean_environment, eventually

PORTS = {name: free_port() for name in ("MONITOR_PORT", "STACK_NGINX_PORT", "STACK_PROBE_PORT")}


@pytest.fixture(scope="module")
def compose(tmp_path_factory, image):
    if subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        missing("Docker Compose")
    clone = fresh_clone(tmp_path_factory.mktemp("clone"))
    settings = stand_ins(image, clone) | PORTS | {"COMPOSE_PROJECT_NAME": "clawline-test"}
    socket = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
    settings["STACK_DOCKER_SOCKET"] = socket
    (clone / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def run(line, *more, check=True):
        command = ["docker", "compose", *line.split(), *more]
        done = subprocess.run(
            command,
            cwd=clone,
            env=clean_environment(),
            capture_output=True,
            text=True,
            input="",
            timeout=600,
        )
        assert not (check and done.returncode), (
            done.stdout + done.stderr + run("logs --tail 15", check=False)
        )
        return done.stdout

    yield run
    run("--profile * down --volumes", check=False)


def fetch(port, path, *options):
    """From where the engine publishes its ports."""
    engine = os.environ.get("TEST_ENGINE_PID")
    there = ["nsenter", "--net", "--target", engine] if engine else []
    command = [
        program("curl"),
        "-s",
        "--noproxy",
        "*",
        *options,
        f"http://127.0.0.1:{PORTS[port]}{path}",
    ]
    return subprocess.run([*there, *command], capture_output=True, text=True).stdout


def test_with_no_model_it_is_healthy_confined_and_says_what_to_set(compose):
    compose("up --build --detach --wait")
    assert "Set OPENCLAW_LLM_MODEL in .env" in compose("logs gateway")
    containers = json.loads(
        subprocess.check_output(["docker", "inspect", *compose("ps --quiet").split()])
    )
    by_name = {each["Config"]["Labels"]["com.docker.compose.service"]: each for each in containers}

    def mounting(place):
        return [
            name
            for name, each in by_name.items()
            if place in [m["Destination"] for m in each["Mounts"]]
        ]

    assert {each["State"]["Health"]["Status"] for each in containers} == {"healthy"}
    assert mounting("/var/run/docker.sock") == ["test-runner"]
    assert mounting("/database") == ["orchestrator"]
    assert (
        compose("exec orchestrator find /database /clawline -name control.db")
        == "/database/control.db\n"
    )
    published = [
        port
        for each in containers
        for ports in each["HostConfig"]["PortBindings"].values()
        for port in ports
    ]
    assert [port["HostIp"] for port in published] == ["127.0.0.1"] * 2
    for name, each in by_name.items():
        rows = subprocess.check_output(
            ["docker", "top", each["Id"], "-o", "pid,uid,comm"], text=True
        )
        as_root = [row.split()[2] for row in rows.splitlines() if row.split()[1] == "0"]
        assert name == "test-runner" or not as_root
        assert "clawline" not in as_root
    link = re.search(r":4320(/\S*)", compose("logs probe-page"))[1]
    assert (
        fetch("STACK_PROBE_PORT", link.partition("#")[0], "-o", os.devnull, "-w", "%{http_code}")
        < "400"
    )
    assert "`docker compose up --detach`" in compose(
        "run --rm --no-deps --entrypoint sh cli -c", "start up 2>&1", check=False
    )
    compose("down")


def test_it_delivers_a_branch_and_keeps_its_history(compose):
    compose("--profile demo --profile nginx up --detach")
    compose("--profile demo wait demo")
    (status,) = json.loads(compose("run --rm cli status --json"))
    workflow = status["workflow_id"]
    assert (status["outcome"], status["sandbox"]) == (DELIVERED, "SANDBOXED_DOCKER")
    tip = compose("exec agent-runner git -C", status["repo"], "rev-parse", status["branch"])
    assert tip.strip() == status["commit"]
    assert json.loads(compose("run --rm cli doctor --json", check=False))["ok"]

    viewer = ["--user", f"viewer:{compose('exec nginx cat /credentials/viewer.password').strip()}"]

    def through_nginx():
        page = fetch("STACK_NGINX_PORT", f"/monitor/api/workflows/{workflow}", *viewer)
        return DELIVERED in page and page

    before = eventually(through_nginx), compose("run --rm cli report", workflow)
    assert "401" in fetch("STACK_NGINX_PORT", "/monitor/api/workflows")

    compose("--profile * stop")
    assert {
        row["ExitCode"] for row in map(json.loads, compose("ps --all --format json").splitlines())
    } <= {0, 143}
    compose("--profile * down")
    compose("--profile nginx up --detach --wait")
    assert (eventually(through_nginx), compose("run --rm cli report", workflow)) == before
    compose("run --rm cli audit")

    elsewhere = "CLAWLINE_HOME=/tmp/h CLAWLINE_DATABASE_FOLDER=/tmp/d"
    restoring = f"clawline backup - | {elsewhere} clawline restore -"
    assert compose("run --rm --entrypoint sh cli -c", f"{restoring} && ls /tmp/d") == "control.db\n"
