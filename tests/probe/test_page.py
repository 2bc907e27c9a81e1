"""The page in Chromium, in both languages."""

import json
import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect, sync_playwright

from clawline_probe.findings import SEVERITIES
from tests.probe.installs import KEY, NEW, Install, write
from tests.probe.serving import serving
from tests.support.components import program, reference

WORDS = {
    language: json.loads(files("clawline_probe").joinpath(f"static/{language}.json").read_bytes())
    for language in ("en", "zh")
}
MARKUP = "<img src=x onerror=\"document.title='ran'\"></script><b>{{script}}</b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture(params=WORDS)
def language(request):
    return request.param


@pytest.fixture
def words(language):
    return WORDS[language]["page"]


@pytest.fixture
def page(browser, language):
    with browser.new_context(locale=language, permissions=["clipboard-read"]) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Security" in line.text and faults.append(line.text))
        yield page
        assert faults == []


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = Install(tmp_path_factory.mktemp("desk"), NEW)
    desk.configure(agents={"entries": {"main": {}, "cook": {}}})
    write(desk.state / "workspace-cook/AGENTS.md", "You run the galley.")
    desk.probe()
    desk.write("AGENTS.md", f"You sell ferry tickets. {MARKUP}\n\nPay with {KEY}")
    desk.add_skill("tides", f"Reads tides. {MARKUP.replace('<', '').replace('>', '')}")
    desk.write(f"skills/{MARKUP[:12]}/SKILL.md", "No front matter.")
    desk.record_run("agent:main:failed", reply={"stopReason": "error", "errorMessage": MARKUP})
    desk.record_run(traced=True, skills=["tides"])
    desk.write("USER.md", "## Habits\n" + "- Never call before nine.\n" * 300)
    return desk


@pytest.fixture(scope="module")
def link(desk):
    with serving(desk.home) as server:
        yield server.link


def open_every_fold(page):
    expect(page.locator("#history .item").first).to_be_visible()
    while (closed := page.locator("details:not([open]) > summary")).count():
        closed.first.dispatch_event("click")
        expect(page.get_by_text(re.compile("^(Loading|加载中)…$"))).to_have_count(0)


def assert_all_is_text(page, words):
    text = page.locator("main").inner_text()
    assert MARKUP in text
    assert page.locator("main img, main b, [role=alert]").count() == 0
    assert page.title() == words["title"]
    assert KEY not in page.content()
    assert not re.search(r"undefined|NaN|\[object|(?<!\{)\{\w+\}", text)


def test_both_languages_have_the_same_words_and_slots():
    def slots(language):
        return {
            (group, key): set(re.findall(r"\{\w+\}", str(text)))
            for group, texts in WORDS[language].items()
            for key, text in texts.items()
        }

    assert slots("en") == slots("zh")
    assert WORDS["en"]["findings"].keys() == SEVERITIES.keys()


def test_every_layer_opens_and_a_users_text_stays_text(page, link, words):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(link)
    expect(page.locator("#purpose")).to_contain_text(words["purpose"])
    expect(page.locator("#workspace h2")).to_contain_text("Project Context")
    assert "token" not in page.url
    assert not [url for url in asked if "/text?" in url]
    open_every_fold(page)
    assert_all_is_text(page, words)
    expect(page.locator("#core .item", has_text="Safety")).to_contain_text(words["advisory"])
    expect(page.locator("#skills")).to_contain_text("Steps for tides.")
    assert all(url.startswith(link.partition("/system-prompt")[0]) for url in asked)


def test_a_finding_leads_to_the_marked_cut(page, link, desk, words):
    page.goto(link)
    page.get_by_role("button", name=words["next_run"]).click()
    expect(page.locator("#predicted")).to_have_text(words["basis_predicted"])
    cut = page.locator(".finding", has_text="FILE_CUT")
    line = cut.get_by_role("button").inner_text().removeprefix("USER.md:")
    editor = f"vscode://file{desk.workspace}/USER.md:{line}"
    expect(cut.get_by_role("link")).to_have_attribute("href", editor)
    cut.get_by_role("button").click()
    expect(page.locator(".cut-mark")).to_be_in_viewport()
    expect(page.locator(".line.lost.marked .number")).to_have_text(line)


def test_the_prompt_is_copied_with_its_source_named(page, link, desk, words):
    page.goto(link)
    card = page.locator("#prompt")
    for key in ("source_verified", "prompt_note"):
        expect(card).to_contain_text(words[key])
    card.get_by_role("button", name=words["view"]).click()
    expect(card.locator("pre")).to_contain_text("Pay with [redacted]")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    card.get_by_role("button", name=words["copy"]).click()
    expect(card).to_contain_text(words["copied"])
    assert page.evaluate("navigator.clipboard.readText()") == desk.probe()["systemPromptMarkdown"]


def test_the_pickers_and_switches_work_and_survive_a_reload(page, link, words):
    page.goto(link)
    page.locator("#session").click()
    page.get_by_role("button", name="agent:main:failed").click()
    expect(page.locator("#purpose dd", has_text=MARKUP)).to_be_visible()
    page.locator("#agent").select_option("cook")
    expect(page.locator("blockquote")).to_have_text("You run the galley.")
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.locator("#theme").click()
    page.locator("#language").click()
    page.reload()
    expect(page.locator("blockquote")).to_have_text("You run the galley.")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    assert page.title() != words["title"]


def test_without_the_token_the_page_says_what_to_do(page, link, words):
    page.goto(link.partition("#")[0])
    expect(page.get_by_role("alert")).to_have_text(words["token_needed"])


def test_a_saved_report_needs_no_server_and_names_no_folder(page, desk, words, tmp_path):
    report = tmp_path / "report.html"
    assert desk.run("--html", report).returncode == 0
    page.context.set_offline(True)
    page.goto(report.as_uri())
    open_every_fold(page)
    assert_all_is_text(page, words)
    expect(page.locator("#purpose")).to_contain_text("<workspace>")
    assert str(desk.home) not in report.read_text()


@pytest.mark.parametrize(
    ("case", "code"), [("total-budget", "FILE_VANISHED"), ("cjk-emoji", "FILE_CUT")]
)
def test_the_first_screen_has_purpose_budget_and_the_worst_fault(page, tmp_path, case, code):
    state = reference(f"openclaw/captures/{NEW}/{case}/home/.openclaw")
    with serving(tmp_path, "--state-dir", state) as server:
        page.goto(server.link)
        expect(page.locator(".finding").first).to_contain_text(code)
        for selector in ("blockquote", ".bar", ".finding"):
            expect(page.locator(selector).first).to_be_in_viewport(ratio=1)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_on_a_phone_names_stay_whole_and_the_sessions_fit(page, link):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(link)
    page.locator("#session").click()
    expect(page.locator("dialog td button")).to_have_count(2)
    for name in page.locator("dialog td button, .file-row > strong").all():
        assert name.bounding_box()["height"] < 30, name.inner_text()
    assert page.locator("dialog").evaluate("dialog => dialog.scrollWidth == dialog.clientWidth")
