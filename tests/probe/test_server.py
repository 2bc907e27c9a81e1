"""`clawline probe serve`, over real HTTP."""

import json
import socket

import psutil
import pytest

from tests.probe.installs import KEY, fingerprint_tree
from tests.probe.serving import API, serving


@pytest.fixture
def server(new):
    new.add_skill("tides")
    new.record_run(traced=True, skills=["tides"])
    with serving(new.home) as running:
        yield running


def test_it_listens_on_loopback_and_gives_no_data_without_the_token(server):
    sockets = psutil.Process(server.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
    for view in ("probe", "analysis", "text?id=prompt", "sessions", "history"):
        assert server.get(f"{API}/{view}")[0] == 200
        for given in ("", "Bearer wrong", "Bearer é", server.token):
            status, body = server.get(f"{API}/{view}", Authorization=given)
            assert (status, json.loads(body)["code"]) == (401, "TOKEN_NEEDED")
    status, page = server.get("/system-prompt", Authorization="")
    assert status == 200
    assert "ferry" not in page
    assert server.token not in page


def test_it_answers_only_to_a_loopback_name(server):
    for path in ("/system-prompt", f"{API}/probe"):
        for name in ("localhost", "LOCALHOST:8080", "[::1]:4320", "[::1]"):
            assert server.get(path, Host=name)[0] == 200
        for name in ("ferry.example", "127.0.0.1.ferry.example:4320", ""):
            status, body = server.get(path, Host=name)
            assert (status, json.loads(body)["code"]) == (403, "HOST_REFUSED")


def test_the_two_routes_agree_with_the_command(new, server):
    new.write("TOOLS.md", "Ignored.")
    before = fingerprint_tree(new.state)
    view, analysis = server.ask("probe"), server.ask("analysis")
    assert view == json.loads(new.run("--json").stdout)
    (only,) = view["findings"]
    assert analysis == {
        "hasSkillBlocks": True,
        "skillBlockCount": 1,
        "hasToolsList": True,
        "hasProjectContext": True,
        "recommendations": [f"{only['message']} {only['fix']}"],
        "findings": [only],
    }
    assert fingerprint_tree(new.state) == before


def test_large_texts_come_on_demand_and_masked(new, server):
    new.write("SOUL.md", f"Be brief.\nBe kind.\nPay with {KEY}")
    new.add_skill("tides", extra=f"key: {KEY}\n")
    new.record_run(traced=True, skills=["tides"])
    view = server.ask("probe?texts=0")
    assert "Pay with" not in json.dumps(view)
    soul = next(file for file in view["projectContext"] if file["name"] == "SOUL.md")
    for text_id in (
        "prompt",
        soul["textId"],
        soul["sentTextId"],
        view["skillsDetail"][0]["textId"],
    ):
        text = server.ask(f"text?id={text_id}")["text"]
        assert "[redacted]" in text
        assert KEY not in text


def test_a_result_is_kept_until_a_file_changes(new, server):
    def names():
        return [skill["name"] for skill in server.ask("probe?predict=1")["skillsDetail"]]

    assert names() == ["tides"]
    # Every fresh analysis writes the history, so its absence shows that none was made.
    (new.history / "history.db").unlink()
    assert names() == ["tides"]
    assert not (new.history / "history.db").exists()
    new.add_skill("fares")
    assert names() == ["fares", "tides"]
    new.configure(skills={"entries": {"fares": {"enabled": False}}})
    assert names() == ["tides"]
    assert server.ask("sessions")["total"] == 1
    new.record_run("agent:main:second")
    assert server.ask("sessions")["total"] == 2


def test_a_bad_request_is_explained(server):
    for query, wanted, words in [
        ("probe?agent=cook", 404, "Try: main"),
        ("probe?session=gone", 404, "no session gone"),
        ("probe?predict=maybe", 400, "predict must be 0 or 1"),
        ("probe?sesion=x", 400, "sesion is not one of"),
        ("sessions?offset=-1", 400, "whole number"),
        ("text?id=../openclaw.json", 404, "no text with that id"),
    ]:
        status, body = server.get(f"{API}/{query}")
        assert status == wanted
        assert words in json.loads(body)["error"]
    assert server.get(f"{API}/probe", method="POST")[0] == 405


def test_a_port_that_is_taken_is_named(new):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = new.run("serve", "--port", port)
    assert done.returncode == 1
    assert done.stderr.startswith(f"clawline: The probe cannot listen on 127.0.0.1, port {port}")


def test_a_host_that_is_no_name_and_an_option_that_would_do_nothing_are_refused(new):
    done = new.run("serve", "--host", "a..b")
    assert (done.returncode, "that is no host name" in done.stderr) == (1, True)
    done = new.run("--html", new.home / "page.html", "check")
    assert (done.returncode, "--html goes with" in done.stderr) == (2, True)
