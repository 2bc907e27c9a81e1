"""The monitor with a long history and many viewers. It runs in a process of its own, on real NATS.

The history is made from a seed and put straight into the streams, so no orchestrator runs.
"""

import asyncio
import contextlib
import itertools
import random
import re
import statistics
import time

import aiohttp
import psutil
from playwright.sync_api import sync_playwright

from benchmarks.monitor_history import Author, chat, history, sentence
from benchmarks.rows import Row, under
from benchmarks.timing import median_seconds, scratch
from clawline_agent_runner.conversations.allow_list import allowed
from clawline_monitor.markdown import tree_of
from clawline_shared.bus.connection import connect
from clawline_shared.bus.subjects import User
from clawline_shared.contracts.core import Agent, Condition
from clawline_shared.public_text import Masker
from tests.monitor.rig import Fed, aside, fetch
from tests.support.components import program
from tests.support.stack import Stack, eventually

_SEED = 5
_CHAT = "chat-long"
_REQUESTS_A_SECOND = 100
_EVENTS_A_SECOND = 10
# Notes when each probe's number is first in the page, and waits for the frame that shows it.
_WATCH_THE_PAGE = """
window.shown = {};
new MutationObserver(() => {
  const number = document.querySelector(".callout")?.textContent.match(/probe-(\\d+)/)?.[1];
  if (number) requestAnimationFrame(() => (shown[number] ??= Date.now() / 1000));
}).observe(document.body, { subtree: true, childList: true, characterData: true });
"""


def measure(peers: bool) -> list[Row]:
    if not peers:
        return _measure(None, workflows=100, viewers=20, seconds=1)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        return [
            *_measure(page, workflows=1000, viewers=20, seconds=5),
            *_measure(page, workflows=10_000, viewers=200, seconds=15),
            Row("Monitor: filter and parse the worst long reply", _worst_reply(), "ms"),
        ]


def _measure(page, *, workflows, viewers, seconds):
    """With no page, what needs a browser is left out."""
    chance, messages, probe = random.Random(_SEED), workflows // 2, Author("wf-probe")
    size, in_browser = f"Monitor, {workflows:,} workflows", []
    load = f"{size}, {viewers} viewers"
    with scratch() as home, Fed(home) as fed:
        fed.stop("monitor-api")
        fed.feed(_spread(history(chance, workflows), chat(chance, _CHAT, messages)))
        board, sessions = _cold_start(fed, workflows)
        fed.feed([probe.submitted("The probe")])
        times, delays = aside(asyncio.run, _under_load(fed, probe, workflows, viewers, seconds))
        if page:
            drawn = _event_to_page(fed, page, probe, viewers, seconds)
            opened = median_seconds(lambda: _open_session(fed, page, messages), 5)
            page.goto("about:blank")
            in_browser = [
                under(f"{load}: event to Chromium's page, p99", drawn, "ms", 100),
                under(f"{size}: open a session of {messages:,} messages", opened, "s", 1),
            ]
        memory = psutil.Process(fed.processes["monitor-api"].pid).memory_info().rss / 1e6
    return [
        under(f"{size}: cold start, until the board", board, "s", 10),
        under(f"{size}: cold start, until every session", sessions, "s", 10),
        under(f"{load}: API p99", _p99(times), "ms", 25),
        under(f"{load}: event to each socket, p99", _p99(delays), "ms", 100),
        *in_browser,
        Row(f"{size}: memory after that", memory, "MB"),
    ]


def _spread(work, talk):
    """The chat goes on all through the history, so its messages lie far apart in the stream."""
    for number, record in enumerate(work):
        yield record
        if number % 200 == 0:
            yield from itertools.islice(talk, 1)
    yield from talk


def _cold_start(fed, workflows):
    """From starting the process until the board, and until the sessions. NATS is cold too."""
    fed.stop("nats")
    fed.start("nats")
    started = time.perf_counter()
    fed.start("monitor-api")
    board = eventually(lambda: fetch(fed, "/api/workflows").body.get("counts"), 300)
    assert sum(board.values()) == workflows
    until_board = time.perf_counter() - started
    eventually(lambda: fetch(fed, "/api/agents").status == 200, 300)
    return until_board, time.perf_counter() - started


def _requests(workflows):
    """An even mix. The workflows and sessions are chosen from all, so that few are cached."""
    chance = random.Random(_SEED)

    def workflow():
        return f"wf-{chance.randrange(workflows):012x}"

    while True:
        yield "/api/workflows?limit=30"
        yield f"/api/workflows?limit=30&q={sentence(chance, 1)}+{workflow()[-3:]}"
        yield f"/api/workflows/{workflow()}"
        yield "/api/agents"
        yield f"/api/agents/{chance.choice(list(Agent))}/sessions"
        yield f"/api/agents/requirement-agent/sessions/{workflow()}-r3/messages"


async def _under_load(fed, probe, workflows, viewers, seconds):
    """Requests go out on a schedule, whether or not the ones before are answered."""
    times = []

    async def ask(http, path):
        started = time.perf_counter()
        async with http.get(path, raise_for_status=True) as reply:
            await reply.read()
        times.append(time.perf_counter() - started)

    async with _watched(fed, viewers) as (http, arrivals), asyncio.TaskGroup() as group:
        # The first messages that anyone reads load the Markdown parser.
        await (await http.get(f"/api/agents/manager-agent/sessions/{_CHAT}/messages")).read()
        sending = group.create_task(_send_events(fed, probe, seconds))
        for path in itertools.islice(_requests(workflows), seconds * _REQUESTS_A_SECOND):
            group.create_task(ask(http, path))
            await asyncio.sleep(1 / _REQUESTS_A_SECOND)
    sent = sending.result()
    return times, [delay for seen in arrivals for delay in _delays(sent, seen)]


def _event_to_page(fed, page, probe, viewers, seconds):
    """The workflow's own view, which is the slower one: it fetches after each change."""

    async def load():
        async with _watched(fed, viewers):
            return await _send_events(fed, probe, seconds)

    page.goto(f"{fed.settings.monitor_url}#/workflows/{probe.id}")
    page.wait_for_selector(".callout")
    page.evaluate(_WATCH_THE_PAGE)
    sent = aside(asyncio.run, load())
    shown = {int(number): at for number, at in page.evaluate("window.shown").items()}
    return _p99(_delays(sent, shown))


def _open_session(fed, page, messages):
    """A fresh load of the page, until it shows the session's end."""
    page.goto("about:blank")
    page.goto(f"{fed.settings.monitor_url}#/agents/manager-agent/{_CHAT}")
    page.get_by_text(f"{messages}.", exact=True).wait_for()


@contextlib.asynccontextmanager
async def _watched(fed, viewers):
    """Live viewers. Each notes when it saw each probe's number."""

    async def read(reply, seen):
        async for line in reply.content:
            if found := re.search(rb"probe-(\d+)", line):
                seen[int(found[1])] = time.time()

    arrivals, connector = [{} for _ in range(viewers)], aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(fed.settings.monitor_url, connector=connector) as http,
        asyncio.TaskGroup() as group,
    ):
        readers = [
            group.create_task(read(await http.get("/api/stream", raise_for_status=True), seen))
            for seen in arrivals
        ]
        yield http, arrivals
        for reader in readers:
            reader.cancel()


_NUMBERS = itertools.count()


async def _send_events(fed, probe, seconds):
    sent, chance = {}, random.Random(_SEED)
    async with connect(fed.settings, User.ORCHESTRATOR) as bus:
        for number in itertools.islice(_NUMBERS, seconds * _EVENTS_A_SECOND):
            await asyncio.sleep(chance.expovariate(_EVENTS_A_SECOND))
            event = probe.stands("workflow.held", Condition.HOLD, f"probe-{number}")
            sent[number] = time.time()
            await bus.streams.publish(*event)
    await asyncio.sleep(min(1, seconds / 2))
    return sent


def _delays(sent, seen):
    """An event that a later one overtook is shown when that one is."""
    return [min(at for later, at in seen.items() if later >= n) - sent[n] for n in sent]


def _worst_reply():
    """Repetition is what makes a pattern or a parser take quadratic time."""
    with scratch() as home:
        mask = Masker(Stack(home).settings)

    def show(piece):
        row = {"role": "assistant", "content": piece * (400_000 // len(piece))}
        text = allowed(row, mask, with_person=False).text
        return [tree_of(text[:length]) for length in (8000, 39_000, 200_000)]

    pieces = ["<think ", "/home", "a", "0", "token=", "[", "*a", "`", "> ", "|"]
    return 1000 * max(median_seconds(lambda piece=piece: show(piece), 1) for piece in pieces)


def _p99(seconds):
    return 1000 * statistics.quantiles(seconds, n=100, method="inclusive")[98]
