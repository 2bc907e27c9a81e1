"""A real OpenClaw Gateway on loopback. Only the model behind it is scripted."""

import asyncio
import os
import subprocess
import time
import urllib.request
import uuid
from contextlib import asynccontextmanager, contextmanager, suppress

import aiohttp
import psutil

from tests.support.components import free_port
from tests.support.model import Say, ScriptedModel

TOKEN = "gateway-token-for-tests"
REFUSE = "Please refuse this request."


def scripted_model():
    def script(conversation):
        if REFUSE in conversation.last_told:
            return Say("scripted refusal", status=400)
        return Say("Noted.")

    model = ScriptedModel()
    model.script = script
    return model


def base_config(model):
    provider = {
        "baseUrl": model.url,
        "apiKey": "scripted",
        "api": "openai-completions",
        "models": [
            {"id": "large", "name": "large", "contextWindow": 200_000, "maxTokens": 4096},
            {"id": "small", "name": "small", "contextWindow": 48_000, "maxTokens": 4096},
        ],
    }
    return {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": free_port(),
            "controlUi": {"enabled": False},
            "auth": {"mode": "token", "token": TOKEN},
        },
        "update": {"checkOnStart": False},
        "telemetry": {"enabled": False},
        "discovery": {"mdns": {"mode": "off"}},
        "cron": {"enabled": False},
        "memory": {"search": {"enabled": False}},
        "plugins": {"allow": ["browser", "memory-core"]},
        "skills": {"workshop": {"autonomous": {"mode": "off"}}},
        "models": {
            "mode": "replace",
            "catalogRefresh": {"enabled": False},
            "providers": {"mock": provider},
        },
        "agents": {"defaults": {"model": "mock/large", "heartbeat": {"every": "0m"}}},
    }


def environment(home):
    """Nothing of the caller's but PATH, so that no key of theirs makes a skill eligible."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "DO_NOT_TRACK": "1",
        "OPENCLAW_NO_AUTO_UPDATE": "1",
        "OPENCLAW_DISABLE_BONJOUR": "1",
        "OPENCLAW_NO_RESPAWN": "1",
        "OPENCLAW_SKIP_CHANNELS": "1",
        "OPENCLAW_EXEC_SHELL_SNAPSHOT": "0",
    }


@contextmanager
def running_gateway(openclaw, home, port):
    log = home / "gateway.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [openclaw, "gateway", "run"], env=environment(home), stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 240
        while not _ready(port):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield f"ws://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


def _ready(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/readyz", timeout=5):
            return True
    except urllib.error.HTTPError as refusal:
        refusal.close()
        return False
    except OSError:
        return False


class Operator:
    def __init__(self, socket):
        self.socket = socket

    async def call(self, method, **params):
        call_id = uuid.uuid4().hex
        await self.socket.send_json(
            {"type": "req", "id": call_id, "method": method, "params": params}
        )
        while True:
            frame = await self.socket.receive_json(timeout=180)
            if frame.get("id") == call_id and frame.get("payload", {}).get("status") != "accepted":
                return frame


@asynccontextmanager
async def operator(url):
    async with aiohttp.ClientSession() as http, http.ws_connect(url, max_msg_size=0) as socket:
        await socket.receive_json()
        client = Operator(socket)
        hello = await client.call(
            "connect",
            minProtocol=4,
            maxProtocol=4,
            role="operator",
            scopes=["operator.read", "operator.write", "operator.admin"],
            client={"id": "cli", "version": "0", "platform": "linux", "mode": "cli"},
            auth={"token": TOKEN},
        )
        assert hello["ok"], hello
        yield client


def run_turn(url, key, *, cwd=None, message="Hello", **options):
    """One turn in a session; the Gateway's final frame."""

    async def turn():
        agent = key.split(":")[1]
        async with operator(url) as client:
            if cwd:
                created = await client.call("sessions.create", key=key, agentId=agent, cwd=str(cwd))
                assert created["ok"], created
            return await client.call(
                "agent",
                agentId=agent,
                sessionKey=key,
                message=message,
                idempotencyKey=uuid.uuid4().hex,
                **options,
            )

    return asyncio.run(turn())
