"""What each sandbox really enforces."""

import asyncio
import contextlib
import socket

import docker
import psutil
import pytest

from clawline_test_runner.bwrap_sandbox import BwrapSandbox
from clawline_test_runner.docker_sandbox import OWNER_LABEL, DockerSandbox
from clawline_test_runner.sandbox import REPO_INSIDE, Command, Mount, StoppedError
from tests.support.components import program


@pytest.fixture(params=["docker", "bwrap"])
def run(request, tmp_path):
    if request.param == "docker":
        image, sandbox = request.getfixturevalue("image"), DockerSandbox(tmp_path.name)
    else:
        image, sandbox = program("bwrap"), BwrapSandbox()
    (tmp_path / "repo").mkdir()

    async def run(script, seconds=60):
        mounts = [Mount(tmp_path / "repo", REPO_INSIDE, writable=True)]
        return await sandbox.run(Command(script, image, seconds, mounts))

    with contextlib.closing(sandbox):
        yield run
    if request.param == "docker":
        with contextlib.closing(docker.from_env()) as engine:
            ours = {"label": f"{OWNER_LABEL}={tmp_path.name}"}
            assert not engine.api.containers(all=True, filters=ours)


async def test_it_has_no_network(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()}, 2)"
        finished = await run(f'python3 -c "{connect}"; tail -n +2 /proc/net/route | wc -l')
    assert "ConnectionRefusedError" in finished.text
    assert finished.text.endswith("\n0\n")
    assert finished.facts.network == "none"


async def test_it_has_no_privileges_and_writes_only_to_its_own_places(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "hidden")
    finished = await run(
        "id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; env; "
        f"for d in / /usr /tmp /home/sandbox . {tmp_path}; do touch $d/x && echo wrote $d; done"
    )
    lines = [" ".join(line.split()) for line in finished.text.splitlines()]
    assert lines[0] != "0"
    assert lines[1:3] == ["CapBnd: 0000000000000000", "NoNewPrivs: 1"]
    assert [line[6:] for line in lines if line.startswith("wrote")] == [
        "/tmp",
        "/home/sandbox",
        ".",
    ]
    assert "hidden" not in finished.text


@pytest.mark.parametrize("ending", ["exit", "deadline", "cancel"])
async def test_no_process_outlives_the_call(run, tmp_path, ending):
    beats = tmp_path / "repo/beats"
    script = "setsid sh -c 'while :; do echo >> beats; sleep 0.02; done' >/dev/null 2>&1 &\n"
    script += "until [ -e beats ]; do :; done; " + ("true" if ending == "exit" else "sleep 600")
    running = asyncio.create_task(run(script, 4 if ending == "deadline" else 60))
    while not beats.exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    if ending == "cancel":
        running.cancel()
    await asyncio.wait([running])
    assert ending == "cancel" or running.result().timed_out == (ending == "deadline")
    size = beats.stat().st_size
    await asyncio.sleep(0.3)
    assert beats.stat().st_size == size


async def test_a_sandbox_that_is_stopped_from_outside_gives_no_exit_code(run, tmp_path, request):
    script = "trap 'exit 1' TERM; touch started; while :; do sleep 0.05; done"
    running = asyncio.create_task(run(script))
    while not (tmp_path / "repo/started").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    if request.node.callspec.params["run"] == "docker":
        with contextlib.closing(docker.from_env()) as engine:
            (ours,) = engine.api.containers(filters={"label": f"{OWNER_LABEL}={tmp_path.name}"})
            engine.api.stop(ours["Id"])  # As an engine does when it is shut down.
    else:
        (ours,) = [each for each in psutil.Process().children() if script in each.cmdline()]
        ours.terminate()
    with pytest.raises(StoppedError):
        await running
    assert (await run("kill -TERM $$")).exit_code == 143


async def test_output_is_capped_and_keeps_its_start_and_end(run):
    finished = await run("echo first; head -c 50000000 /dev/zero; echo last; exit 7")
    assert (finished.exit_code, finished.output[:6], finished.output[-5:]) == (
        7,
        b"first\n",
        b"last\n",
    )
    assert len(finished.output) < 1_100_000


@pytest.mark.parametrize("run", ["docker"], indirect=True)
async def test_docker_limits_memory_and_processes(run):
    hungry = await run("python3 -c \"b'x' * (3 << 30)\"")
    assert hungry.exit_code == 137
    assert (hungry.facts.memory_bytes, hungry.facts.pids) == (2 << 30, 256)
    assert "fork" in (await run("for n in $(seq 300); do sleep 5 & done")).text
