"""Timing, and scratch folders."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path


def median_seconds(action, times):
    def once():
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(times))


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="clawline-bench-") as folder:
        yield Path(folder)
