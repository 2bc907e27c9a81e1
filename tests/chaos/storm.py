"""Each service in its own process, killed at random while the workflows run."""

import asyncio
import json
import random
import sys
from collections import Counter

import psutil

from clawline.client import open_client
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import NoAnswerError
from clawline_shared.contracts.commands import About, Decide, Status
from clawline_shared.logs import configure_logging
from clawline_shared.submitting import new_command, new_submission
from tests.chaos import checks
from tests.chaos.proxy import Proxy
from tests.chaos.stories import STORIES
from tests.support.components import free_port
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, SERVICES, Stack

_AT_ONCE = 6
_STUCK_SECONDS = 300


async def storm(folder, seed, kills, workflows, image):
    """The violations, and counts of what happened."""
    rng, port = random.Random(seed), free_port()
    sandbox = {"CLAWLINE_SANDBOX": "docker", "CLAWLINE_SANDBOX_IMAGE": image} if image else {}
    stack = Stack(folder / "home", **SCRIPTED_AGENTS | sandbox)
    proxy = Proxy(stack.settings.nats_port, random.Random(seed))
    stories = [STORIES[number % len(STORIES)] for number in range(workflows)]
    rng.shuffle(stories)
    repo, told, counts = make_repository(folder / "calculator"), {}, Counter()
    stack.cli("init")
    configure_logging("error")

    async def start(name):
        """As a restart policy would: a service that finds no NATS, or its port taken, exits."""
        for left in reversed(range(20)):
            try:
                await asyncio.to_thread(
                    stack.start, name, CLAWLINE_NATS_URL=f"nats://127.0.0.1:{port}"
                )
                return
            except AssertionError:
                if not left:
                    raise
                await asyncio.sleep(0.2)

    async def kill_at_random():
        while counts["kills"] < kills:
            # In step with the workflows, so that the kills are spread over them all.
            while counts["kills"] / kills > (counts["workflows"] + _AT_ONCE / 2) / workflows:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await asyncio.sleep(rng.uniform(0, 0.6))
            name = rng.choice(SERVICES)
            if name == "nats":  # The server itself, which its parent would stop gently.
                for child in psutil.Process(stack.processes[name].pid).children():
                    child.kill()
            await asyncio.to_thread(stack.stop, name, kill=True)
            counts["kills"] += 1
            await start(name)

    async def ask(client, name, question):
        while True:
            try:
                return await client.bus.ask(
                    subjects.command(name), question, Status, timeout=2, headers=client.headers
                )
            except NoAnswerError:
                await asyncio.sleep(0.2)

    async def tell(client, story):
        request = f"Add double\n{json.dumps(story.rules)}"
        submit = await new_submission(request, repo, flow=story.flow, checkpoints=story.checkpoints)
        status = await ask(client, "submit", submit)
        told[status.workflow_id], decision = story, story.decision
        give_up = asyncio.get_running_loop().time() + _STUCK_SECONDS
        while not status.outcome and asyncio.get_running_loop().time() < give_up:
            if status.condition == "ACTIVE":
                await asyncio.sleep(0.3)
                status = await ask(client, "status", About(workflow=status.workflow_id))
            elif decision:
                command = new_command(Decide, workflow=status.workflow_id, action=decision)
                status, decision = await ask(client, "decide", command), None
            else:
                break

    async def tell_each(client):
        while stories:
            # The workflows wait for the kills too.
            while counts["kills"] / max(1, kills) < (len(told) - _AT_ONCE) / workflows and kills:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            if stories:
                await tell(client, stories.pop())
                counts["workflows"] += 1
                print(f"{counts['workflows']} workflows, {counts['kills']} kills", file=sys.stderr)

    async with await asyncio.start_server(proxy.serve, "127.0.0.1", port):
        try:
            for name in SERVICES:
                await start(name)
            async with open_client(stack.settings) as client, asyncio.TaskGroup() as group:
                group.create_task(kill_at_random())
                for _ in range(_AT_ONCE):
                    group.create_task(tell_each(client))
            died = [name for name, process in stack.processes.items() if process.poll() is not None]
            violations = [f"{name} exited by itself" for name in died]
            violations += await asyncio.to_thread(checks.violations, stack, repo, told)
        finally:
            for name in reversed(SERVICES):
                if name in stack.processes:
                    await asyncio.to_thread(stack.stop, name)
    counts["adoptions"] = stack.logs().count("job.adopted")
    return violations, dict(counts | proxy.counts)
