"""Agents on the real Gateway, measured on the wire, beside a stock agent and OpenClaw's CLI."""

import json
import secrets
import subprocess
from datetime import datetime
from statistics import median

from benchmarks.rows import Row, beside, under
from benchmarks.timing import median_seconds, scratch
from clawline_agent_runner.openclaw.config import environment
from clawline_probe.tokens import count_tokens
from tests.support.components import free_port
from tests.support.gateway import (
    APPROVE,
    ask_gateway,
    faultless,
    users_gateway,
)
from tests.support.model import ScriptedModel, call
from tests.support.repositories import make_repository
from tests.support.stack import DELIVERED, Stack

_TURNS = 9


def fixed_chars(chat):
    return len(chat.system) + len(json.dumps(chat.body["tools"], separators=(",", ":")))


def input_tokens(chats):
    sent = ([chat.body["tools"], chat.body["messages"]] for chat in chats)
    return sum(count_tokens(json.dumps(each, ensure_ascii=False)) for each in sent)


def openclaw(stack, arguments):
    subprocess.run(
        ["openclaw", *arguments], env=environment(stack.settings), check=True, capture_output=True
    )


def turn_seconds(stack, model, repo):
    """Two model calls and one write: ours from the claim until its output is ingested, by the CLI,
    and by a bare WebSocket. As in a workflow, each follows another agent's turn, which costs
    OpenClaw a new database thread."""

    def session(agent):
        return f"agent:{agent}:{secrets.token_hex(4)}"

    def by_cli():
        key = session("architect-agent")
        openclaw(stack, ["agent", "--agent", "architect-agent", "--session-key", key, "-m", "Go."])

    def by_socket():
        key = session("release-agent")
        ask_gateway(stack, "agent", sessionKey=key, message="Go.", idempotencyKey=key)

    def once():
        (run,) = stack.agent_runs(stack.run(repo, flow="fast"), "review")
        started, ended = (datetime.fromisoformat(run[key]) for key in ("started_at", "ended_at"))
        ours = (ended - started).total_seconds()
        return ours, median_seconds(by_cli, 1), median_seconds(by_socket, 1)

    model.script = lambda chat: (
        faultless(chat) if chat.role == "developer" else chat.follow(APPROVE)
    )
    return map(median, zip(*(once() for _ in range(_TURNS)), strict=True))


def on_a_stock_agent(root, model, briefs):
    """The same briefs and calls, with `exec` for the shell. Gives them, and the install's time."""
    state, port = root / "owner/.openclaw", free_port()
    state.mkdir(parents=True)
    provider = {"baseUrl": model.url, "apiKey": "none", "api": "openai-completions"}
    config = {
        "gateway": {"mode": "local", "port": port, "auth": {"mode": "token", "token": "stock"}},
        "update": {"checkOnStart": False},
        "logging": {"file": str(state / "log")},
        "agents": {"defaults": {"model": "scripted/m"}},
        "models": {
            "catalogRefresh": {"enabled": False},
            "providers": {"scripted": provider | {"models": [{"id": "m", "name": "m"}]}},
        },
    }
    (state / "openclaw.json").write_text(json.dumps(config))
    stack = Stack(
        root / "beside",
        OPENCLAW_GATEWAY_URL=f"ws://127.0.0.1:{port}",
        OPENCLAW_GATEWAY_TOKEN="stock",
        OPENCLAW_STATE_DIR=state,
        OPENCLAW_LLM_MODEL="scripted/m",
    )
    stack.env["HOME"] = str(state.parent)

    def script(chat):
        chat.role, chat.run = role, lambda command: call("exec", command="true")
        return faultless(chat)

    model.seen.clear()
    model.script = script
    with users_gateway(state, port):
        for role, brief in briefs:
            key = f"{role}-{secrets.token_hex(4)}"
            ask_gateway(
                stack, "agent", sessionKey=f"agent:main:{key}", message=brief, idempotencyKey=key
            )
        chats = [chat for chat in model.seen if chat.tools]
        install = median_seconds(
            lambda: stack.cli("agents", "install", "--apply").check_returncode(), 1
        )
    return chats, install


def measure(peers: bool) -> list[Row]:
    if not peers:
        return []  # A Gateway takes longer to start than a quick run may last.
    with scratch() as root, ScriptedModel() as model:
        repo = make_repository(root / "calculator")
        with Stack(
            root / "home",
            OPENCLAW_LLM_MODEL="m",
            OPENCLAW_LLM_BASE_URL=model.url,
            OPENCLAW_LLM_API_KEY="none",
            CLAWLINE_SANDBOX="bwrap",
        ) as stack:
            model.script = faultless
            assert stack.start().run(repo).outcome == DELIVERED
            ours = list(model.seen)
            seconds, by_cli, bare = turn_seconds(stack, model, repo)
        briefs = [(chat.role, chat.brief) for chat in ours if not chat.step]
        stock, install = on_a_stock_agent(root, model, briefs)
    assert len(stock) == len(ours), "both made the same calls"
    fixed, stock_fixed = max(map(fixed_chars, ours)), min(map(fixed_chars, stock))
    turn = Row("One agent turn, folder and ingest included", seconds, "s")
    coordinating = sum(chat.role in ("manager", None) for chat in ours)
    return [
        beside(
            Row("Fixed characters in a model call, the heaviest worker", fixed, ""),
            "a stock agent",
            stock_fixed,
            6,
        ),
        beside(
            Row(f"Input tokens of a standard workflow, {len(ours)} calls", input_tokens(ours), ""),
            "the same calls by a stock agent",
            input_tokens(stock),
        ),
        under("Model calls that only coordinate", coordinating, "", 0),
        beside(turn, "`openclaw agent`", by_cli, 4),
        beside(turn, "a bare WebSocket", bare),
        under("Installing seven agents into a running Gateway", install, "s", 20),
    ]
