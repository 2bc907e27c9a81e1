"""Who gets in, and how many."""

import base64
import contextlib
import signal
import socket

import pytest
from aiohttp.test_utils import make_mocked_request

from clawline_monitor.access import Access
from clawline_shared.errors import ClawlineError
from tests.monitor.rig import Fed, Viewer, fetch
from tests.support.stack import Stack, eventually

TOKEN = "a-token-of-enough-length"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    with Fed(
        tmp_path_factory.mktemp("home"),
        MONITOR_TOKEN=TOKEN,
        CLAWLINE_MONITOR_NAMES="Monitor.example.invalid",
        CLAWLINE_MONITOR_CONNECTIONS=6,
    ) as stack:
        yield stack


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        (f"Bearer {TOKEN}", 200),
        (basic(f"anyone:{TOKEN}"), 200),
        ("", 401),
        (f"Bearer {TOKEN}x", 401),
        (basic(f"{TOKEN}:wrong"), 401),
        ("Basic not base64 \xe9", 401),
        ("Bearer \xe9", 401),
    ],
)
def test_with_a_token_everything_needs_it(fed, authorization, status):
    for path in ("/", "/static/main.js", "/metrics", "/api/changes"):
        reply = fetch(fed, path, Authorization=authorization)
        assert reply.status == status
        assert ("WWW-Authenticate" in reply.headers) == (status == 401)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8080", 200),
        ("[::1]:4319", 200),
        ("monitor.EXAMPLE.invalid", 200),
        ("other.example.invalid", 403),
        ("localhost.example.invalid", 403),
        ("127.0.0.1.example.invalid:4319", 403),
        ("other.invalid@localhost", 403),
    ],
)
def test_it_answers_only_to_its_own_names(fed, host, status):
    assert fetch(fed, "/", Host=host, **BEARER).status == status


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"MONITOR_HOST": "0.0.0.0"}, "Set MONITOR_TOKEN"),
        ({"MONITOR_HOST": "::"}, "CLAWLINE_MONITOR_PROXY_AUTHENTICATES"),
        ({"MONITOR_TOKEN": "tiny"}, "16 characters"),
        ({"MONITOR_HOST": "a name"}, "MONITOR_HOST"),
        ({"MONITOR_TOKN": TOKEN}, "Is it MONITOR_TOKEN?"),
    ],
)
def test_an_unsafe_or_mistyped_setting_stops_it_from_starting(tmp_path, variables, advice):
    stack = Stack(tmp_path)
    with (tmp_path / ".env").open("a") as file:
        file.writelines(f"{name}='{value}'\n" for name, value in variables.items())
    done = stack.cli("serve", "monitor-api")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert advice in done.stderr
    assert "tiny" not in done.stderr


@pytest.mark.parametrize(
    "variables", [{"MONITOR_TOKEN": TOKEN}, {"CLAWLINE_MONITOR_PROXY_AUTHENTICATES": "true"}]
)
def test_a_token_or_a_proxy_lets_it_off_loopback(tmp_path, variables):
    """Checked without listening, so that the test opens no port to other machines."""
    settings = Stack(tmp_path, MONITOR_HOST="0.0.0.0", **variables).settings
    access, request = Access(settings), make_mocked_request("GET", "/", {"Host": "192.0.2.7"})
    if "MONITOR_TOKEN" in variables:
        with pytest.raises(ClawlineError, match="bearer token"):
            access.check(request)
    else:
        assert access.check(request) is None


def test_viewers_and_connections_are_capped_and_idle_ones_are_closed(fed):
    address = ("127.0.0.1", fed.settings.monitor_port)
    with contextlib.ExitStack() as held:
        statuses = [held.enter_context(Viewer(fed, **BEARER)).reply.status for _ in range(3)]
        assert statuses == [200] * 3
        assert "Poll" in fetch(fed, "/api/stream", **BEARER).body["message"]
        assert fetch(fed, "/api/changes", **BEARER).status == 200
        monitor = fed.processes["monitor-api"]
        monitor.send_signal(signal.SIGSTOP)  # So that it finds them all at once.
        try:
            mute = [held.enter_context(socket.create_connection(address, 20)) for _ in range(5)]
        finally:
            monitor.send_signal(signal.SIGCONT)
        assert mute[-1].recv(100).startswith(b"HTTP/1.1 503")
        mute[0].sendall(b"GET / HTTP/1.1\r\nHo")
        for _ in range(2):  # The requests above may have given their places up since.
            held.enter_context(socket.create_connection(address))
        refused = fetch(fed, "/", **BEARER)
        assert (refused.status, refused.body["code"]) == (503, "BUSY")
        eventually(lambda: fetch(fed, "/", **BEARER).status == 200, 40)
        assert mute[0].recv(1) == b""
