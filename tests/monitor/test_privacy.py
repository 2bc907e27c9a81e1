"""Markers are planted through the real Gateway, and looked for in all that is public.

Only the model is scripted. `QZ` is in every marker, and in each half of one that is split.
"""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import connect
from clawline_shared.bus.replay import Replay
from clawline_shared.contracts.core import Agent
from tests.monitor.rig import Viewer, aside, conversations, fetch, get
from tests.support.agent.puppet import DOUBLE
from tests.support.components import program
from tests.support.model import Say, ScriptedModel, stage, think
from tests.support.repositories import make_repository
from tests.support.stack import Stack, eventually

KEY = "QZ-the-model-key-QZ"
OTHER_KEY = "ghp_" + "QZ7" * 12
MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script> [link](javascript:alert(3))'
# A task's title is cut inside the key.
TITLE = "Add double, and sign in to the service of our own shop with"
REQUEST = f"{TITLE} {KEY} {MARKUP}\nSee /home/QZ/notes"
QUESTION = f"How is **the work** going? {MARKUP}\n\n{'A long thought of mine. ' * 600}The end."
PLANTED = ["QZ-thinking", "QZ-argument", "QZ-result", "QZ-rules", "QZ-home", "QZ-inline", OTHER_KEY]


class Script:
    def __init__(self):
        self.tickets = set()
        self.said = []
        self.half_written = threading.Event()
        self.go_on = threading.Event()

    def __call__(self, chat):
        self.tickets.add(chat.ticket)
        for piece in self.reply(chat):
            self.said.append(piece)
            yield piece

    def reply(self, chat):
        # The Gateway holds back the text of a reply that has thinking, and streams the others.
        if (chat.role, chat.step) != ("developer", 2):
            yield think(f"QZ-thinking of the {chat.role}")
        yield from getattr(self, chat.role)(chat)

    def developer(self, chat):
        if chat.step == 0:
            yield Say("<think>QZ-inline</think>I will look first.")
            command = f": QZ-argument {OTHER_KEY}; printf 'QZ-%s' result; {DOUBLE}"
            yield chat.run(command)
        elif chat.step == 1:
            yield stage({"summary": "Done."})
        else:
            yield Say(f"It is **done**. {MARKUP}\nThe key is {KEY[:9]}")
            self.half_written.set()
            self.go_on.wait(60)
            rest = f"{KEY[9:]}, or {OTHER_KEY}.\nSee {self.home}/runtime and {chat.ticket}.\nBye."
            yield from (Say(rest[start : start + 5]) for start in range(0, len(rest), 5))

    def review(self, chat):
        if chat.step:
            yield Say("I have a question.")
        else:
            question = f"May I use {KEY} from {self.home}/.env with {chat.ticket}?"
            yield stage({"question": question}, "question.json")

    def manager(self, chat):
        if "Notice from Clawline" in chat.last_told:
            yield Say("It is on hold.")
        elif chat.step == 0:
            yield chat.use("clawline__status", workflow="QZ-argument")
        else:
            yield Say(f"All is well. My ticket is {chat.ticket[:12]}")
            yield Say(f"{chat.ticket[12:]}.")


@pytest.fixture(scope="module")
def world(tmp_path_factory, browser):
    """A workflow that waits, one on hold that wakes the Manager, and a chat."""
    program("openclaw")
    script = Script()
    script.home = home = tmp_path_factory.mktemp("QZ-home")
    (home / "roles").mkdir()
    for role in ("every-worker", "manager-agent"):
        (home / f"roles/{role}.md").write_text("Keep to QZ-rules.")
    repo = make_repository(home / "QZ-projects/calculator")
    with (
        ScriptedModel() as model,
        Stack(
            home,
            OPENCLAW_LLM_MODEL="scripted",
            OPENCLAW_LLM_BASE_URL=model.url,
            OPENCLAW_LLM_API_KEY=KEY,
            OPENCLAW_LLM_THINKING_LEVEL="low",
            CLAWLINE_SANDBOX="bwrap",
        ) as stack,
    ):
        model.script = script
        stack.start()
        heard, ended = [], threading.Event()
        with ThreadPoolExecutor(1) as pool, Viewer(stack) as viewer:
            listening = pool.submit(asyncio.run, overhear(stack, heard, ended))
            try:
                seen = play(stack, script, repo, browser)
                changes = []
                viewer.until(lambda change: changes.append(change) or "CANCELLED" in str(change))
            finally:
                script.go_on.set()
                ended.set()
            listening.result()
        yield SimpleNamespace(
            stack=stack, model=model, script=script, heard=heard, changes=changes, **seen
        )


def play(stack, script, repo, browser):
    status = aside(stack.submit, repo, flow="fast", request=REQUEST)
    assert script.half_written.wait(120), stack.logs()
    page = browser.new_page(locale="en")
    page.goto(f"{stack.settings.monitor_url}#/agents/developer-agent")
    expect(page.locator(".draft")).to_contain_text("It is **done**.")
    midway = page.content() + json.dumps(conversations(stack))
    script.go_on.set()
    expect(page.locator(".message.assistant:not(.draft)").last).to_contain_text("Bye.")
    page.close()
    waiting = aside(stack.wait, status)
    held = aside(stack.run, repo, flow="fast", test_command="no-such-program")
    assert (waiting.condition, held.condition) == ("WAITING_HUMAN", "HOLD")
    eventually(lambda: "It is on hold." in json.dumps(conversations(stack)))
    stack.cli("chat", f"{QUESTION} {KEY}").check_returncode()
    eventually(lambda: "All is well." in json.dumps(conversations(stack)))
    aside(stack.decide, held, "cancel")
    return {"waiting": waiting, "held": held, "midway": midway}


async def overhear(stack, heard, ended):
    """All that the monitor's NATS user can get: pulses as they pass, then both streams whole."""
    async with connect(stack.settings, subjects.User.MONITOR) as bus:
        pulses = await bus.client.subscribe(subjects.PULSES)
        await asyncio.to_thread(ended.wait)
        heard += [(await pulses.next_msg()).data.decode() for _ in range(pulses.pending_msgs)]
        for stream in (subjects.EVENT_STREAM, subjects.CONVERSATION_STREAM):
            replay = Replay(bus, stream)
            end = await replay.last(replay.everything)
            for stored in await replay.between(replay.everything, 1, end.sequence):
                heard.append(f"{stored.subject} {stored.data.decode()}")


def every_response(stack):
    paths = ["/", "/metrics", "/api/health", "/api/agents", "/api/changes", "/api/workflows"]
    paths += [f"/api/agents/{agent}/sessions" for agent in Agent]
    paths += [f"/api/workflows/{card['id']}" for card in get(stack, "/api/workflows")["workflows"]]
    replies = [fetch(stack, path) for path in paths]
    return [f"{each.headers}{each.text}" for each in replies] + [json.dumps(conversations(stack))]


def said_by(stack, agent):
    return [
        (message["kind"], message["text"])
        for talk in conversations(stack)
        if talk["session"]["agent"] == agent
        for message in talk["messages"]
    ]


def test_no_marker_reaches_a_response_or_a_public_subject(world):
    stack = world.stack
    instructions = ["Notice from Clawline", "How a task works", ".agent-raw", "sandbox__run"]
    private = str([*(each.body for each in world.model.seen), *world.script.said])
    for marker in [*PLANTED, *instructions, *world.script.tickets]:
        assert marker in private

    public = {
        "HTTP": "".join(every_response(stack)),
        "SSE": json.dumps(world.changes),
        "NATS": "".join(world.heard),
        "a half-written reply": world.midway,
    }
    credentials = [path.read_text().strip() for path in stack.layout.credential("").iterdir()]
    halves = [half for ticket in world.script.tickets for half in (ticket[:12], ticket[12:])]
    for place, text in public.items():
        assert "Add double" in text
        for marker in ["QZ", "agent:manager-agent", *instructions, *halves, *credentials]:
            start = text.find(marker)
            assert start < 0, f"{place}: {text[max(0, start - 200) : start + 100]}"
    assert '"draft":"It is **done**.' in public["NATS"]


def test_what_is_visible_shows_whole_and_a_dispatch_is_summarised(world):
    task, first, last = said_by(world.stack, Agent.DEVELOPER)
    assert task == (
        "task",
        f"DEVELOPMENT · {TITLE} [redacted]…\n\n{TITLE} [redacted] {MARKUP}\nSee [path]",
    )
    assert first == ("words", "I will look first.")
    assert last[1] == (
        f"It is **done**. {MARKUP}\nThe key is [redacted], or [redacted].\n"
        "See [path] and [redacted].\nBye."
    )
    assert said_by(world.stack, Agent.MANAGER) == [
        ("wake", f"Clawline asked the Manager about {world.held.workflow_id}."),
        ("words", "It is on hold."),
        ("words", f"{QUESTION} [redacted]"),
        ("words", "All is well. My ticket is [redacted]."),
    ]
    detail = get(world.stack, f"/api/workflows/{world.waiting.workflow_id}")
    assert "May I use [redacted] from [path] with [redacted]?" in detail["workflow"]["reason"]
    assert list(detail["tokens_by_phase"]) == ["DEVELOPMENT", "CODE_REVIEW"]


def test_the_managers_tokens_count_as_they_do_in_the_status(world, visit):
    spent = aside(world.stack.report, world.held).status.usage.spent
    page = visit(f"{world.stack.settings.monitor_url}#/workflows/{world.held.workflow_id}")
    expect(page.locator(".total")).to_have_text(f"{spent:,}")
    expect(page.locator(".usage li")).to_have_text(f"Manager{spent:,}")


def test_markup_in_a_request_or_a_reply_stays_text(world, visit):
    for address, holder in {
        "": ".card h3",
        f"workflows/{world.waiting.workflow_id}": ".verbatim.scrolls",
        "agents/developer-agent": ".message.assistant",
        "agents/manager-agent": ".message.user.words",
    }.items():
        page = visit(f"{world.stack.settings.monitor_url}#/{address}")
        expect(page.locator(holder, has_text=MARKUP)).to_have_count(1)
        expect(page.locator("main :is(img, script, a[href^=javascript])")).to_have_count(0)
    expect(page.locator(".bubble strong")).to_have_text("the work")
    page.locator(".message.wake a").first.click()
    expect(page.locator(".facts")).to_contain_text(world.held.workflow_id)


def test_conversations_stay_readable_with_no_gateway(world):
    stack = world.stack
    before = said_by(stack, Agent.DEVELOPER), said_by(stack, Agent.MANAGER)
    assert stack.stop() == 0
    stack.start("nats").start("monitor-api")
    assert (said_by(stack, Agent.DEVELOPER), said_by(stack, Agent.MANAGER)) == before
