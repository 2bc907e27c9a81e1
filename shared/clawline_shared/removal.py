"""Removing folders from a service, without holding up its other work."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clawline_shared.files import remove_tree


def removing(folder: Path) -> asyncio.Future[None]:
    """Start to remove a folder. It ends even if nothing waits for it."""
    return asyncio.shield(asyncio.wrap_future(_removers().submit(remove_tree, folder)))


@functools.cache
def _removers() -> ThreadPoolExecutor:
    """A large tree waits on the disk for many seconds, so a few would fill the default pool."""
    return ThreadPoolExecutor(8, "remove")
