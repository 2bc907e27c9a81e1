"""A remote install that cannot be read. One that can is in test_real_openclaw.py."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Listener

from tests.probe.installs import clawline_probe
from tests.support.components import free_port


def refusal(home, url, *arguments, token="a-token"):
    done = clawline_probe(
        home, "--gateway", url, "--json", *arguments, OPENCLAW_GATEWAY_TOKEN=token
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    return json.loads(done.stdout)["code"], done.stderr


@pytest.mark.parametrize(
    "answer",
    [
        {"ok": True, "payload": {"server": {"version": "2026.3.13"}}},
        {"ok": False, "error": {"details": {"code": "DEVICE_IDENTITY_REQUIRED"}}},
    ],
    ids=["2026.3 grants no scope", "2026.9 wants a device"],
)
async def test_a_missing_scope_is_explained(tmp_path, answer):
    """The handshake is played here: a real 2026.9 on loopback always grants the scope."""

    async def gateway(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "event", "event": "connect.challenge"})
        async for message in socket:
            await socket.send_json({"type": "res", "id": message.json()["id"], **answer})
        return socket

    app = web.Application()
    app.router.add_get("/", gateway)
    async with Listener(app) as listener:
        code, said = await asyncio.to_thread(refusal, tmp_path, f"ws://127.0.0.1:{listener.port}")
    assert code == "MISSING_SCOPE"
    assert "operator.read" in said
    assert "SSH tunnel" in said


def test_each_other_obstacle_has_its_own_code(tmp_path):
    unused = f"ws://127.0.0.1:{free_port()}"
    assert refusal(tmp_path, unused)[0] == "GATEWAY_DOWN"
    assert refusal(tmp_path, unused, token="")[0] == "GATEWAY_AUTH"
    assert refusal(tmp_path, unused, "--predict")[0] == "NOT_LOCAL"
    assert refusal(tmp_path, unused.removeprefix("ws://"))[0] == "BAD_GATEWAY_URL"


def test_plain_text_to_another_host_is_refused_before_the_token_is_looked_for(tmp_path):
    code, said = refusal(tmp_path, "ws://gateway.invalid", token="")
    assert code == "BAD_GATEWAY_URL"
    assert "Use wss://" in said
