"""A scripted Chat Completions server. In each turn it has the shell run the demo's agent."""

import base64
import io
import json
import re
import secrets
import shlex
import tarfile
from pathlib import Path
from typing import Any

from aiohttp import web

_DUTIES = {
    "Requirement": "requirements",
    "Architect": "design",
    "Developer": "development",
    "Review": "review",
    "Test": "testing",
    "Release": "release",
}
_TICKET = re.compile(r"Your ticket for sandbox__run: (\w+)")


def serve(port: int) -> None:
    app = web.Application(client_max_size=2**24)
    app.router.add_post("/v1/chat/completions", _complete)
    web.run_app(app, port=port, print=None)


async def _complete(request: web.Request) -> web.Response:
    messages = (await request.json())["messages"]
    delta: dict[str, Any] = {"content": "This is the demo's scripted model. Its script is done."}
    if _TICKET.search(json.dumps(messages[-1])):
        function = {"name": "sandbox__run", "arguments": json.dumps(_shell_call(messages))}
        call = {"index": 0, "id": secrets.token_hex(8), "type": "function", "function": function}
        delta = {"tool_calls": [call]}
    ending = "stop" if "content" in delta else "tool_calls"
    chunk = {
        "model": "scripted",
        "choices": [{"index": 0, "delta": delta, "finish_reason": ending}],
    }
    body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    return web.Response(text=body, content_type="text/event-stream")


def _shell_call(messages: list[dict[str, Any]]) -> dict[str, str]:
    said = json.dumps(messages)
    role, title = re.findall(r"# (\w+) agent\\n", said)[0], re.findall(r"# Task: (.*?)\\n", said)[0]
    task = {
        "duty": _DUTIES[role],
        "title": title,
        "phase": "DEVELOPER_REWORK" if "gives a negative price" in said else "",
        "repair": "# Not accepted" in said,
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        agent = Path(__file__).parent / "agent"
        archive.add(agent, ".", filter=lambda each: None if "__pycache__" in each.name else each)
    steps = [
        "mkdir /tmp/agent && cd /tmp/agent && ln -s /work/repo /work/.agent-raw . ",
        f"echo {base64.b64encode(packed.getvalue()).decode()} | base64 -d | tar -xz",
        f"cp -r /work/input . && printf %s {shlex.quote(json.dumps(task))} > input/task.json",
        "python3 scripted_agent.py",
    ]
    return {"ticket": _TICKET.findall(said)[-1], "command": " && ".join(steps)}
