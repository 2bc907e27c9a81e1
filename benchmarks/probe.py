"""The probe's speed: cold, warm, and on a large install. Every input is made from a seed."""

import asyncio
import json
import os
import random
import subprocess
import sys
import time
import uuid
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.rows import Row, beside, under
from benchmarks.timing import median_seconds, scratch
from tests.probe import live
from tests.probe.installs import MAIN, NEW, OLD, Install, command, user_environment, write
from tests.probe.serving import serving
from tests.support.components import program

_SEED = 4
_WARM_RUNS = 15
_WORDS = "ferry pier tide crew ramp fare cabin deck fog berth ticket route storm 渡轮 码头 🌊"
# A child's peak memory starts at its parent's size, so a small parent stands between.
_PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(peers: bool) -> list[Row]:
    with scratch() as folder:
        if not peers:
            return _alone(folder / "alone", NEW, sessions=500, skills=50, runs=3)
        return [
            *_beside_openclaw(folder / "peer", skills=50),
            *_beside_openclaw(folder / "large-peer", skills=500),
            *_alone(folder / "alone", NEW, sessions=500, skills=50),
            *_alone(folder / "large", NEW, sessions=5000, skills=500),
            *_alone(folder / "large-old", OLD, sessions=5000, skills=500),
        ]


def _install(home: Path, version: str, skills: int) -> tuple[Install, list[str]]:
    """Some 30,000 chars in five files, and the names of the skills that a run would list."""
    rng = random.Random(_SEED)

    def sentence() -> str:
        return " ".join(rng.choices(_WORDS.split(), k=14))

    lines = {"AGENTS.md": 200, "SOUL.md": 50, "IDENTITY.md": 5, "USER.md": 25, "MEMORY.md": 150}
    files = {name: "\n".join(sentence() for _ in range(count)) for name, count in lines.items()}
    install = Install(home, version, files)
    names = [f"skill-{number:03}" for number in range(skills)]
    for name in names:
        install.add_skill(name, sentence())
    return install, names[:120]


def _run(home: Path, *arguments: str) -> str:
    environment = user_environment(home) | live.environment(home)
    done = subprocess.run(arguments, env=environment, check=True, capture_output=True, text=True)
    return done.stdout


def _warm_ms(home: Path) -> float:
    """The whole answer, texts included, on a new connection each time."""
    with serving(home, PATH=os.environ["PATH"]) as server:
        assert not server.ask("probe")["predicted"]
        return 1000 * median_seconds(partial(server.ask, "probe"), _WARM_RUNS)


def _alone(home: Path, version: str, *, sessions: int, skills: int, runs: int = 5) -> list[Row]:
    install, listed = _install(home, version, skills)
    entry = install.record_run(skills=listed)
    install.store(
        {
            f"agent:main:chat-{n}": entry | {"sessionId": str(n), "updatedAt": n}
            for n in range(1, sessions)
        }
    )
    peak_kib = int(_run(home, sys.executable, "-c", _PEAK_MEMORY, *command()))
    name = f"Probe, {sessions:,} sessions and {skills} skills of {version}"
    return [
        under(f"{name}: cold", median_seconds(partial(_run, home, *command()), runs), "s", 2),
        under(f"{name}: peak memory", peak_kib * 1024 / 10**6, "MB", 250),
        Row(f"{name}: over HTTP, warm", _warm_ms(home), "ms"),
    ]


def _beside_openclaw(home: Path, skills: int) -> list[Row]:
    """Both read the same install, on which the real Gateway has made one run."""
    openclaw = program("openclaw")
    install, _ = _install(home, NEW, skills)
    with live.scripted_model() as model:
        config = live.base_config(model)
        write(install.state / "openclaw.json", json.dumps(config))
        with live.running_gateway(openclaw, home, config["gateway"]["port"]) as url:
            assert live.run_turn(url, MAIN)["ok"]
            context = asyncio.run(_context_ms(url))
            warm = Row(f"Probe over HTTP, warm, {skills} skills", _warm_ms(home), "ms")
    # In turns, so that a busy moment slows both.
    commands = [partial(_run, home, *one) for one in ([openclaw, "skills", "list"], command())]
    pairs = [[1000 * median_seconds(one, 1) for one in commands] for _ in range(3)]
    skills_list, ours = map(median, zip(*pairs, strict=True))
    cold = Row(f"`clawline probe`, cold, {skills} skills", ours, "ms")
    return [
        beside(cold, "`openclaw skills list`", skills_list, 2),
        beside(warm, "`/context detail`, on an open socket", context, 5),
    ]


async def _context_ms(url: str) -> float:
    times = []
    async with live.operator(url) as client:
        for _ in range(_WARM_RUNS):
            run, start = uuid.uuid4().hex, time.perf_counter()
            await client.call(
                "chat.send", sessionKey=MAIN, message="/context detail", idempotencyKey=run
            )
            reply = {}
            while (reply.get("runId"), reply.get("state")) != (run, "final"):
                reply = (await client.socket.receive_json(timeout=60)).get("payload", {})
            times.append((time.perf_counter() - start) * 1000)
            assert "AGENTS.md" in json.dumps(reply)
    return median(times)
