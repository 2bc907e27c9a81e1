"""The probe's speed: cold, warm, and on a large install. Every input is made from a seed."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.rows import Row, at_least, under
from clawline_shared.errors import ClawlineError
from tests.probe import live
from tests.probe.installs import MAIN, NEW, OLD, Install, command, user_environment, write
from tests.probe.serving import serving

_SEED = 4
_COLD_RUNS = 5
_WARM_RUNS = 30
_WORDS = "ferry pier tide crew ramp fare cabin deck fog berth ticket route storm 渡轮 码头 🌊"
# A child's peak memory starts at its parent's size, so a small parent stands between.
_PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(peers: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        if not peers:
            return _alone(folder / "alone")
        large = [row for version in (NEW, OLD) for row in _large(folder / version, version)]
        return [*_beside_openclaw(folder / "peer"), *large]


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


def _ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def _run(home: Path, *arguments: str) -> str:
    environment = user_environment(home) | live.environment(home)
    done = subprocess.run(arguments, env=environment, check=True, capture_output=True, text=True)
    return done.stdout


def _warm_ms(home: Path) -> float:
    """The whole answer, texts included, on a new connection each time."""
    with serving(home, PATH=os.environ["PATH"]) as server:
        assert not server.ask("probe")["predicted"]
        return median(_ms(partial(server.ask, "probe")) for _ in range(_WARM_RUNS))


def _alone(home: Path) -> list[Row]:
    install, skills = _install(home, NEW, skills=20)
    install.record_run(skills=skills)
    cold = median(_ms(partial(_run, home, *command())) for _ in range(_COLD_RUNS))
    return [
        Row("clawline probe, cold", cold, "ms"),
        Row("Probe over HTTP, warm", _warm_ms(home), "ms"),
    ]


def _large(home: Path, version: str) -> list[Row]:
    install, skills = _install(home, version, skills=500)
    entry = install.record_run(skills=skills)
    install.store(
        {
            f"agent:main:chat-{n}": entry | {"sessionId": str(n), "updatedAt": n}
            for n in range(1, 5_000)
        }
    )
    cold = median(_ms(partial(_run, home, *command())) for _ in range(_COLD_RUNS))
    peak_kib = int(_run(home, sys.executable, "-c", _PEAK_MEMORY, *command()))
    name = f"Probe with 5,000 sessions and 500 skills, {version}"
    return [
        under(f"{name}: cold", cold / 1000, "s", 2),
        under(f"{name}: peak memory", peak_kib * 1024 / 10**6, "MB", 250),
    ]


def _beside_openclaw(home: Path) -> list[Row]:
    """Both read the same install, on which the real Gateway has made one run."""
    openclaw = shutil.which("openclaw")
    if not openclaw:
        raise ClawlineError("NO_OPENCLAW", "The probe's peers need `openclaw` on PATH.")
    install, _ = _install(home, NEW, skills=20)
    with live.scripted_model() as model:
        config = live.base_config(model)
        write(install.state / "openclaw.json", json.dumps(config))
        with live.running_gateway(openclaw, home, config["gateway"]["port"]) as url:
            assert live.run_turn(url, MAIN)["ok"]
            context = asyncio.run(_context_ms(url))
            warm = _warm_ms(home)
    # In turns, so that a busy moment slows both.
    commands = ([openclaw, "skills", "list"], command())
    pairs = [[_ms(partial(_run, home, *one)) for one in commands] for _ in range(_COLD_RUNS)]
    skills_list, cold = map(median, zip(*pairs, strict=True))
    return [
        Row("openclaw skills list", skills_list, "ms"),
        Row("clawline probe, cold", cold, "ms"),
        at_least("Probe, cold, against its peer", skills_list / cold, "times faster", 2),
        Row("/context detail, on an open socket", context, "ms"),
        Row("Probe over HTTP, warm", warm, "ms"),
        at_least("Probe, warm, against its peer", context / warm, "times faster", 5),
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
