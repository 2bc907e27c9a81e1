"""Each service clears away its own things, by itself and when `clawline gc` asks."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import NoReturn

from clawline_shared.contracts.jobs import Done
from clawline_shared.contracts.upkeep import Tidied
from clawline_shared.logs import log

DAY = 24 * 3600
# No run may take this long, so an older file belongs to none that is still going.
PAST_ANY_RUN_DAYS = 8
_FIRST_SECONDS = 120


async def hourly(tidy: Callable[[Done], Awaitable[Tidied]]) -> NoReturn:
    await asyncio.sleep(_FIRST_SECONDS)
    while True:
        try:
            if removed := {k: n for k, n in (await tidy(Done())).removed.items() if n}:
                log().info("gc.removed", **removed)
        except Exception:
            log().exception("gc.failed")
        await asyncio.sleep(3600)


def older_than(days: float, paths: Iterable[Path]) -> list[Path]:
    limit, old = time.time() - days * DAY, []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            old += [path] * (path.lstat().st_mtime < limit)
    return old
