"""Chromium follows real workflows: directly, through nginx, and through Tomcat."""

import re

import pytest
from playwright.sync_api import expect

from tests.monitor import proxies
from tests.monitor.proxies import LOGIN, deploy, status_of
from tests.monitor.rig import aside
from tests.support.stack import SCRIPTED_AGENTS, Stack, eventually

TOKEN = "a-token-of-enough-length"
BLOCKER = {"severity": "blocker", "file": "calc.py", "problem": "It has no comment."}
ONE_REWORK = [
    {
        "duty": "review",
        "when": "! grep -q Reworked calc.py",
        "result": {"verdict": "REQUEST_CHANGES", "summary": "Not yet.", "findings": [BLOCKER]},
    },
    {"phase": "DEVELOPER_REWORK", "run": "echo '# Reworked' >> calc.py"},
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("home"), **SCRIPTED_AGENTS, MONITOR_TOKEN=TOKEN) as running:
        yield running.start()


@pytest.fixture(scope="module")
def direct(stack):
    return stack.settings.monitor_url


@pytest.fixture(scope="module")
def nginx(direct, tmp_path_factory):
    with proxies.nginx(tmp_path_factory.mktemp("nginx"), direct, TOKEN) as url:
        yield url


@pytest.fixture(scope="module")
def tomcat_base(tmp_path_factory):
    return tmp_path_factory.mktemp("tomcat")


@pytest.fixture(scope="module")
def tomcat(direct, tomcat_base):
    with proxies.tomcat(tomcat_base, direct, TOKEN) as url:
        yield url


@pytest.mark.parametrize("way", ["direct", "nginx", "tomcat"])
def test_the_page_follows_a_workflow_from_request_to_branch(stack, repo, visit, request, way):
    url, asked = request.getfixturevalue(way), []
    login = LOGIN | {"password": TOKEN} if way == "direct" else LOGIN
    page = visit(url, http_credentials=login, ignore_https_errors=True)
    expect(page.locator("[data-link=live]")).to_be_visible()
    page.on("request", lambda sent: asked.append(sent.url))

    title = f"Add double, seen by way of {way}"
    status = aside(stack.run, repo, *ONE_REWORK, request=title, checkpoints=["requirements"])
    card = page.locator(".group.waiting .card", has_text=title)
    expect(card.locator(".reason")).to_contain_text("double(4) is 8")
    card.click()
    expect(page.locator(".callout")).to_contain_text(f"clawline status {status.workflow_id}")
    expect(page.locator(".station.here")).to_have_attribute("data-phase", status.phase)

    status = aside(stack.decide, status, "approve")
    expect(page.locator(".standing")).to_have_text("Branch ready")
    expect(page.locator(".facts")).to_contain_text(status.commit[:10])
    expect(page.locator(".way.back.taken")).to_have_count(2)
    expect(page.get_by_label("Acceptance criteria")).to_contain_text("Proven")
    expect(page.get_by_label("Gates")).to_contain_text("Sent back")
    expect(page.locator(".task")).to_have_count(len(aside(stack.records, status).tasks))

    page.locator(".task").get_by_role("link", name="Architect").click()
    expect(page.locator(".member")).to_have_count(7)
    expect(page.locator(".message.task")).to_contain_text(title)
    # All of that came over the one stream that was open, with no poll and no reload.
    assert all(re.match(rf"{url}(api/(workflows|agents)|static/icon)", each) for each in asked)
    page.reload()
    expect(page.locator(".message.task")).to_contain_text(title)


@pytest.mark.parametrize("way", ["nginx", "tomcat"])
def test_a_proxy_asks_for_a_password_and_passes_only_reads(request, way):
    url = request.getfixturevalue(way)
    for path in ("", "api/workflows", "api/stream", "metrics"):
        assert status_of(url + path) == 200
        assert status_of(url + path, password="wrong") == 401
        assert status_of(url + path, username="roleless") in (401, 403)
        assert status_of(url + path, "POST") == 405
    assert status_of(url.rstrip("/")) in (301, 302)


def test_a_bad_deployment_to_tomcat_is_rolled_back(stack, tomcat, tomcat_base):
    assert deploy(tomcat_base, "--upstream", "not a URL").returncode == 2
    with proxies.closed_port() as port:
        deploy(tomcat_base, "--upstream", f"http://127.0.0.1:{port}").check_returncode()
        eventually(lambda: status_of(tomcat) == 502)
    deploy(tomcat_base, "--rollback").check_returncode()
    eventually(lambda: status_of(tomcat) == 200)
