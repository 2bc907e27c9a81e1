"""Answers the orchestrator's question about a finished run's harness."""

import asyncio
import dataclasses
import json
from collections.abc import Callable

from clawline_probe.report import summarize_report
from clawline_shared.blobs import Blobs
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from clawline_shared.contracts.core import Blob
from clawline_shared.contracts.evidence import Harness
from clawline_shared.settings import Settings


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    async def measure(report: Blob) -> Harness:
        summary = summarize_report(json.loads(Blobs(settings.layout.blobs).read(report)))
        return Harness(**dataclasses.asdict(summary))

    async with connect(settings, subjects.User.PROBE) as bus:
        await bus.answer(subjects.HARNESS, Blob, measure)
        ready()
        await asyncio.Event().wait()
