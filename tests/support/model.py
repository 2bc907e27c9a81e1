"""A scripted model: a Chat Completions server with streaming, tool calls and usage."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    text: str = "Done."
    calls: list[tuple[str, dict]] = field(default_factory=list)
    finish: str | None = None
    status: int = 200
    tokens: int = 1000
    cached: int = 0


def call(tool, **arguments):
    return Say("", [(tool, arguments)])


class Conversation:
    """One request, as a script wants to see it."""

    def __init__(self, body):
        self.body = body
        messages = [(each["role"], _text(each.get("content"))) for each in body["messages"]]
        self.system = messages[0][1]
        self.role = re.search(r"^# (\w+) agent$", self.system, re.M)[1].lower()
        turns = [
            i for i, (role, text) in enumerate(messages) if role == "user" and "Your ticket" in text
        ]
        self.brief, self.last_told = messages[turns[0]][1], messages[turns[-1]][1]
        self.turn = len(turns)
        self.ticket = re.findall(r"sandbox__run: (\w+)", self.last_told)[-1]
        self.step = sum(role == "assistant" for role, _ in messages[turns[-1] :])
        self.results = [text for role, text in messages if role == "tool"]
        self.tools = sorted(tool["function"]["name"] for tool in body.get("tools", []))

    def run(self, command):
        return call("sandbox__run", ticket=self.ticket, command=command)

    def follow(self, *steps):
        return steps[self.step] if self.step < len(steps) else Say()


def stage(value, name="result.json"):
    return call("write", path=f".agent-raw/{name}", content=json.dumps(value))


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = lambda conversation: Say()
        self.seen = []
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def hang(self):
        self.release.wait(120)
        return Say()

    def __exit__(self, *error):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        conversation = Conversation(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.server.seen.append(conversation)
        say = self.server.script(conversation)
        body = _stream(say, len(self.server.seen))
        if say.status != 200:
            body = json.dumps({"error": {"message": say.text, "type": "invalid_request_error"}})
        try:
            self.send_response(say.status)
            self.send_header(
                "Content-Type", "text/event-stream" if say.status == 200 else "application/json"
            )
            self.end_headers()
            self.wfile.write(body.encode())
        except ConnectionError:
            pass  # The Gateway has aborted the call.


def _stream(say, number):
    calls = [
        {
            "index": index,
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        for index, (tool, arguments) in enumerate(say.calls)
    ]
    delta = {"role": "assistant", "content": say.text, **({"tool_calls": calls} if calls else {})}
    finish = say.finish or ("tool_calls" if calls else "stop")
    usage = {
        "prompt_tokens": say.tokens + say.cached,
        "prompt_tokens_details": {"cached_tokens": say.cached},
        "completion_tokens": 50,
        "total_tokens": say.tokens + say.cached + 50,
    }
    chunks = [
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    header = {"id": f"reply-{number}", "object": "chat.completion.chunk", "model": "scripted"}
    return (
        "".join(f"data: {json.dumps(header | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    )
