"""Wakes the Manager about a stop, in the chat where the person talks with it."""

import asyncio

from clawline_agent_runner.openclaw import sessions
from clawline_agent_runner.openclaw.gateway import GatewayDownError
from clawline_agent_runner.openclaw.runtime import OpenClawRuntime
from clawline_agent_runner.runtime import Reply
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Agent
from clawline_shared.contracts.jobs import Ending, Explained, Wake
from clawline_shared.errors import ClawlineError
from clawline_shared.redaction import mask_secrets
from clawline_shared.text import abridge

MAIN_SESSION = f"agent:{Agent.MANAGER}:main"
_BACK_OFF_SECONDS = (2, 8, 30)


class Waker:
    def __init__(self, runtime: OpenClawRuntime) -> None:
        self._runtime = runtime
        self.woken = 0

    async def wake(self, lease: Lease, work: Wake) -> Explained:
        """A Gateway that is away is tried again. A turn that it took is never repeated."""
        if lease.adopted:
            raise ClawlineError("MANAGER_DOWN", "The Manager may have had this notice already.")
        try:
            async with asyncio.timeout(lease.seconds_left):
                reply = await self._ask(lease, work)
        except TimeoutError:
            reply = Reply(Ending.DEADLINE)
        if reply.ending is not Ending.FINISHED:
            raise ClawlineError("MANAGER_DOWN", f"The Manager's turn ended as {reply.ending}.")
        return Explained(text=abridge(mask_secrets(reply.detail), 2000))

    async def _ask(self, lease: Lease, work: Wake) -> Reply:
        waits = list(_BACK_OFF_SECONDS)
        while True:
            try:
                gateway = await self._runtime.gateway_for(Agent.MANAGER, patience=0)
                break
            except GatewayDownError:
                if not waits:
                    raise
            await asyncio.sleep(waits.pop(0))
        self.woken += 1
        try:
            return await sessions.take_turn(
                gateway,
                MAIN_SESSION,
                work.digest,
                key=lease.job.id,
                seconds=lease.seconds_left,
                on_usage=lease.spend,
                deliver=True,
                bestEffortDeliver=True,
            )
        finally:
            self.woken -= 1
