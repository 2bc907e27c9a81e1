"""What `clawline up` takes while nothing runs."""

import time

import psutil

from benchmarks.rows import Row, under
from benchmarks.stored import store_workflows
from benchmarks.timing import scratch
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack


def measure(peers: bool) -> list[Row]:
    count, seconds = (1000, 30) if peers else (20, 2)
    with scratch() as root, Stack(root / "home", **SCRIPTED_AGENTS) as stack:
        store_workflows(stack.home, count)
        top = psutil.Process(stack.start().processes["up"].pid)
        processes = [top, *top.children()]

        def busy(interval):
            before = sum(sum(each.cpu_times()[:2]) for each in processes)
            time.sleep(interval)
            return 100 * (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / interval

        while busy(0.5) > 10:
            pass  # The events are still being published.
        if peers:
            # As it is used: started on a store that is published, and with a workflow behind it.
            stack.stop("up")
            top = psutil.Process(stack.start().processes["up"].pid)
            processes = [top, *top.children()]
        stack.run(make_repository(root / "calculator"), flow="fast")
        busy(0.5)
        percent = busy(seconds)
        megabytes = sum(each.memory_info().rss for each in processes) / 1e6
    name = f"`clawline up`, idle, with NATS and {count:,} workflows"
    return [under(f"{name}: memory", megabytes, "MB", 210), under(f"{name}: CPU", percent, "%", 1)]
