"""What `clawline up` takes while nothing runs."""

import contextlib
import time
import urllib.error
import urllib.request

import psutil

from benchmarks.rows import Row, under
from benchmarks.stored import store_workflows
from benchmarks.timing import scratch
from tests.support.repositories import make_repository
from tests.support.stack import SCRIPTED_AGENTS, Stack


def measure(peers: bool) -> list[Row]:
    count, seconds = (1000, 30) if peers else (20, 2)
    with scratch() as root, Stack(root / "home", **SCRIPTED_AGENTS) as stack:
        settings = stack.settings
        store_workflows(settings.home, count)
        top = psutil.Process(stack.start().processes["up"].pid)
        processes = [top, *top.children()]

        def busy(interval):
            before = sum(sum(each.cpu_times()[:2]) for each in processes)
            time.sleep(interval)
            return 100 * (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / interval

        while busy(0.5) > 10:
            pass  # The events are still being published.
        # What is loaded at its first use counts too: a workflow's code, the monitor's, and MCP.
        stack.run(make_repository(root / "calculator"), flow="fast")
        urllib.request.urlopen(f"http://127.0.0.1:{settings.monitor_port}/metrics").close()
        with contextlib.suppress(urllib.error.HTTPError):
            urllib.request.urlopen(f"http://127.0.0.1:{settings.shell_port}/").close()
        busy(0.5)
        percent = busy(seconds)
        megabytes = sum(each.memory_info().rss for each in processes) / 1e6
    name = f"`clawline up`, idle, with NATS and {count:,} workflows"
    return [under(f"{name}: memory", megabytes, "MB", 210), under(f"{name}: CPU", percent, "%", 1)]
