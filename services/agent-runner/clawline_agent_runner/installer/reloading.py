"""What installing needs of a Gateway that is running: no run of ours, and then a reload."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from clawline_agent_runner.installer.config_files import value_at
from clawline_agent_runner.installer.installation import Installation
from clawline_agent_runner.openclaw.config import gateway_address
from clawline_agent_runner.openclaw.gateway import Gateway, GatewayDownError
from clawline_shared.contracts.core import Agent
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

_RELOAD_SECONDS = 60


@contextlib.asynccontextmanager
async def running_gateway(settings: Settings) -> AsyncIterator[Gateway | None]:
    gateway = Gateway(*gateway_address(settings))
    try:
        await gateway.connect()
    except GatewayDownError:
        yield None
        return
    try:
        yield gateway
    finally:
        await gateway.close()


async def check_idle(gateway: Gateway) -> None:
    rows = (await gateway.call("sessions.list", activeOnly=True))["sessions"]
    if busy := [row["key"] for row in rows if row["key"].split(":")[1] in list(Agent)]:
        raise ClawlineError(
            "RUNS_ACTIVE", f"Nothing was changed, since {busy[0]} is at work. Wait, or cancel it."
        )


async def reload(gateway: Gateway, installation: Installation) -> bool:
    """Wait until the Gateway runs on the saved config. False if that is taking long."""
    if value_at(installation.config.values, ("gateway", "reload", "mode")) == "off":
        # This restart waits for the runs of other agents to end.
        await gateway.call("gateway.restart.request", reason="clawline agents install")
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_RELOAD_SECONDS):
            while True:
                with contextlib.suppress(ClawlineError):
                    await gateway.connect()
                    hashes = await gateway.call("config.get")
                    if hashes.get("appliedConfigHash") == hashes.get("configRevisionHash"):
                        return True
                await asyncio.sleep(0.5)
    return False
