"""The page in Chromium, in the states that a quick workflow never shows."""

import json
import random
import re
from importlib import resources
from typing import get_args

import pytest
from playwright.sync_api import expect

from benchmarks.monitor_history import Author, chat, history, message
from clawline_monitor.shapes import Stall
from clawline_orchestrator.records import TaskStatus
from clawline_shared.contracts import events
from clawline_shared.contracts.commands import Action
from clawline_shared.contracts.conversations import MessageKind
from clawline_shared.contracts.core import Agent, Condition, Flow, Outcome, Phase, Usage
from clawline_shared.contracts.evidence import CaseStatus
from clawline_shared.contracts.jobs import Ending
from clawline_shared.contracts.report import Proof
from tests.monitor.rig import Fed, get
from tests.support.stack import eventually

STATIC = resources.files("clawline_monitor") / "static"
PHONE = {"width": 360, "height": 740}
VIEWS = {
    "": ".row",
    "workflows/wf-000000000007": ".task",
    "agents/review-agent": ".session",
    "agents/manager-agent/chat-long": ".message",
}


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    chance = random.Random(5)
    with Fed(tmp_path_factory.mktemp("home")) as stack:
        stack.feed([*history(chance, 40), *chat(chance, "chat-long", 120)])
        get(stack, "/api/agents/manager-agent/sessions/chat-long/messages")
        eventually(lambda: get(stack, "/api/workflows")["counts"]["ended"] == 39)
        yield stack


@pytest.fixture
def at(fed, visit):
    return lambda address, **options: visit(f"{fed.settings.monitor_url}#/{address}", **options)


def test_both_languages_have_words_for_every_value():
    english, chinese = (json.loads((STATIC / f"{x}.json").read_text("utf-8")) for x in ("en", "zh"))
    values = {*Phase, *Condition, *Outcome, *Flow, *Agent, *Ending, *Proof, *TaskStatus}
    values |= {*get_args(Action), *get_args(CaseStatus), *get_args(Stall), "propose", "LEASE_LOST"}
    assert values - set(english["names"]) == {Condition.TERMINAL}  # Its outcome is shown.
    scripts = "".join(file.read_text("utf-8") for file in STATIC.iterdir() if ".js" in file.name)
    said = {*re.findall(r'\b(?:say|panel|more|listOr)\("(\w+)"', scripts)}
    said |= {f"kind_{kind}" for kind in get_args(MessageKind) if kind not in ("words", "task")}
    assert said <= set(english["page"])
    for part in ("page", "names"):
        assert {key: set(re.findall(r"{\w+}", text)) for key, text in english[part].items()} == {
            key: set(re.findall(r"{\w+}", text)) for key, text in chinese[part].items()
        }


def test_language_and_theme_follow_the_browser_until_they_are_chosen(at):
    page = at("workflows/wf-000000000007", locale="zh-CN", color_scheme="dark")
    expect(page.locator(".standing")).to_have_text("待决定")
    expect(page.locator(".task").first).to_contain_text("运行测试")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.get_by_role("button", name="English").click()
    page.get_by_role("button", name="Use the light theme").click()
    page.reload()
    expect(page.locator(".standing")).to_have_text("Needs a decision")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_every_view_fits_a_phone_and_only_reads(at):
    for address, content in VIEWS.items():
        page = at(address, viewport=PHONE)
        expect(page.locator(content).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        labels = set(page.locator("main button").all_inner_texts())
        assert labels <= {"Show more", "Show earlier messages"}


def test_the_keyboard_alone_finds_and_opens_a_workflow(at):
    page = at("")
    expect(page.locator(".row")).to_have_count(30)
    page.keyboard.press("/")
    page.keyboard.type("00000007")
    expect(page.locator(".row")).to_have_count(0)
    assert page.url.endswith("#/?q=00000007")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".facts")).to_contain_text("wf-000000000007")
    expect(page.locator("main")).to_be_focused()


def test_a_long_session_opens_at_its_end_and_grows_both_ways(fed, at):
    page = at("agents/manager-agent/chat-long")
    expect(page.locator(".message").last).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier messages").click()
    fed.feed([message(Agent.MANAGER, "chat-long", 121, "**121.** New")])
    expect(page.locator(".bubble strong")).to_have_text([f"{n}." for n in range(1, 122)])


def test_a_stalled_run_stands_out_and_an_ended_one_says_why(fed, at):
    author, page = Author("wf-stalls"), at("")
    fed.feed([author.submitted("Stalls"), *author.starts(1, Agent.TEST, Phase.TESTING, -1)])
    page.locator(".card.bad", has_text="Stalled: overdue").click()
    expect(page.locator(".task.stalled")).to_be_visible()
    expect(page.locator(".station.here.bad")).to_be_visible()
    for number, code in enumerate([Ending.INTERRUPTED, "A_NEW_CODE"], 2):
        task, run = f"t{number}", f"r{number}"
        ended = events.RunFinished(task=task, run=run, code=code, usage=Usage(), model=None)
        starts = author.starts(number, Agent.TEST, Phase.TESTING, 900)
        fed.feed([*starts, author.event("run.finished", ended)])
    expect(page.locator(".task")).to_contain_text(["overdue", "Interrupted", "Stopped: A_NEW_CODE"])


def test_a_reason_shows_its_commands_as_code_and_an_end_says_what_is_next(fed, at):
    author, page = Author("wf-ends"), at("workflows/wf-ends")
    reason = "Run `make <b>`, and not ``` or `this"
    fed.feed([author.submitted("Ends"), author.stands("workflow.held", Condition.HOLD, reason)])
    expect(page.locator(".callout .verbatim")).to_have_text("Run make <b>, and not ``` or `this")
    expect(page.locator(".callout code")).to_have_text(["make <b>", "clawline status wf-ends"])
    ready = Outcome.READY_FOR_OPERATIONS_HANDOFF
    fed.feed([author.stands("workflow.ended", Condition.TERMINAL, outcome=ready)])
    expect(page.locator(".callout.good code")).to_have_text("clawline report wf-ends")
    expect(page.get_by_label("Gates")).to_have_count(0)


def test_where_events_do_not_pass_the_page_polls(fed, at):
    page = at("")
    page.route("**/api/stream*", lambda route: route.abort())
    with page.expect_response("**/api/changes*"):
        page.reload()
    expect(page.locator(".row")).to_have_count(30)
    with page.expect_response(lambda reply: "changes" in reply.url and "Polled" in reply.text()):
        fed.feed([Author("wf-polled").submitted("Polled")])
    expect(page.locator(".card", has_text="Polled")).to_be_visible()


def test_an_unknown_address_says_so_until_it_comes_to_be(fed, at):
    page = at("workflows/wf-soon")
    expect(page.locator(".empty")).to_contain_text("There is no workflow wf-soon.")
    fed.feed([Author("wf-soon").submitted("Soon")])
    expect(page.locator("h1")).to_have_text("Soon")


def test_an_empty_page_says_what_to_do_and_a_lost_one_comes_back(tmp_path, visit):
    with Fed(tmp_path) as fed:
        page = visit(fed.settings.monitor_url)
        expect(page.locator(".empty")).to_contain_text("clawline run")
        fed.stop("monitor-api")
        expect(page.locator("[data-link=lost]")).to_have_text("Disconnected")
        fed.feed([Author("wf-meanwhile").submitted("Meanwhile")]).start("monitor-api")
        expect(page.locator(".card")).to_contain_text("Meanwhile")
        expect(page.locator("[data-link=lost]")).to_have_count(0)
