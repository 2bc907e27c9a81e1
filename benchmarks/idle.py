"""What `clawline up` takes while nothing runs. OpenClaw's Gateway is not started, or counted."""

import contextlib
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil

from benchmarks.rows import Row, under
from benchmarks.stored import store_workflows
from benchmarks.timing import scratch
from tests.support.repositories import make_repository
from tests.support.stack import Stack


def use_everything(stack, repo):
    """What is loaded at its first use counts too: a workflow's code, the monitor's, and MCP."""
    assert stack.run(repo, flow="fast").phase == "DEVELOPMENT", "it holds for want of a model"
    urlopen(f"{stack.settings.monitor_url}metrics").close()
    with contextlib.suppress(HTTPError):
        urlopen(f"http://127.0.0.1:{stack.settings.shell_port}/").close()


def idle(stack, repo, seconds):
    """Start it, and give its share of a core and its megabytes once it has come to rest."""
    top = psutil.Process(stack.start().processes["up"].pid)
    processes = [top, *top.children()]

    def busy(interval):
        before = sum(sum(each.cpu_times()[:2]) for each in processes)
        time.sleep(interval)
        return 100 * (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / interval

    use_everything(stack, repo)
    while busy(0.5) > 10:
        pass  # Events are still being published, or read.
    figures = busy(seconds), sum(each.memory_info().rss for each in processes) / 1e6
    stack.stop("up")
    return figures


def measure(peers: bool) -> list[Row]:
    count = 1000 if peers else 20
    name = f"`clawline up`, idle, with NATS and {count:,} workflows"
    with scratch() as root, Stack(root / "home", CLAWLINE_SANDBOX="bwrap") as stack:
        store_workflows(stack.home, count)
        repo = make_repository(root / "calculator")
        _, at_first = idle(stack, repo, 0.5)
        if not peers:
            return [under(f"{name}: memory", at_first, "MB", 210)]
        # NATS keeps what the monitor has read at the start until Go collects, in two minutes.
        percent, megabytes = idle(stack, repo, 200)
    return [
        under(f"{name}: CPU", percent, "%", 1),
        under(f"{name}: memory", megabytes, "MB", 210),
        Row("The same, just after publishing all their events", at_first, "MB"),
    ]
