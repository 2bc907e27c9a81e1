"""A scripted model, over Chat Completions and Anthropic Messages, with tool calls and usage."""

import itertools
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
    thinking: str = ""


def think(text):
    return Say("", thinking=text)


def call(tool, **arguments):
    return Say("", [(tool, arguments)])


class Conversation:
    """One request, as a script wants to see it. An agent that is not ours has no role."""

    def __init__(self, body, headers=()):
        self.body, self.headers = body, {name.lower(): value for name, value in headers}
        messages = list(_messages(body))
        self.system = messages[0][1]
        heading = re.search(r"^# (\w+) agent$", self.system, re.M)
        self.role = heading and heading[1].lower()
        told = [
            i
            for i, (role, text) in enumerate(messages)
            if role == "user" and not text.startswith("<<<BEGIN_OPENCLAW_INTERNAL")
        ]
        turns = [i for i in told if "Your ticket for" in messages[i][1]] or told
        self.brief, self.last_told = messages[turns[0]][1], messages[turns[-1]][1]
        self.turn = len(turns)
        tickets = re.findall(r"Your ticket[\w ]*: (\w+)", self.system + self.last_told)
        self.ticket = tickets[-1] if tickets else None
        self.step = sum(role == "assistant" for role, _ in messages[turns[-1] :])
        self.results = [text for role, text in messages if role == "tool"]
        self.tools = sorted(tool.get("function", tool)["name"] for tool in body.get("tools", []))

    def use(self, tool, **arguments):
        """Call one of Clawline's tools, through the tool search where that hides it."""
        arguments = {"ticket": self.ticket, **arguments}
        if tool in self.tools:
            return call(tool, **arguments)
        return call("tool_call", id=tool, args=arguments)

    def run(self, command):
        return self.use("sandbox__run", command=command)

    def follow(self, *steps):
        return steps[self.step] if self.step < len(steps) else Say()


def stage(value, name="result.json"):
    return call("write", path=f".agent-raw/{name}", content=json.dumps(value))


def _messages(body):
    if "system" in body:
        yield "system", _text(body["system"])
    for message in body["messages"]:
        content = message.get("content")
        parts = content if isinstance(content, list) else []
        if results := [part for part in parts if part["type"] == "tool_result"]:
            yield from (("tool", _text(part["content"])) for part in results)
        else:
            yield message["role"], _text(content)


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


class ScriptedModel(ThreadingHTTPServer):
    """`script` gives a `Say`, or yields several, which Chat Completions streams one by one."""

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

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "scripted"}]}).encode())

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        conversation = Conversation(asked, self.headers.items())
        self.server.seen.append(conversation)
        reply = self.server.script(conversation)
        pieces = iter([reply] if isinstance(reply, Say) else reply)
        say, number = next(pieces), len(self.server.seen)
        if say.status != 200:
            kind = "invalid_request_error" if say.status < 500 else "server_error"
            body = [json.dumps({"error": {"message": say.text, "type": kind}})]
        elif self.path.endswith("/messages"):
            body = [_anthropic_stream(say, number)]
        else:
            body = _stream(itertools.chain([say], pieces), number)
        try:
            self.send_response(say.status)
            self.send_header(
                "Content-Type", "text/event-stream" if say.status == 200 else "application/json"
            )
            self.send_header("Retry-After", "1")
            self.end_headers()
            for part in body:
                self.wfile.write(part.encode())
        except ConnectionError:
            pass  # The Gateway has aborted the call.


def _stream(pieces, number):
    """The last piece says how the reply ends, and what it cost."""

    def chunk(**fields):
        header = {"id": f"reply-{number}", "object": "chat.completion.chunk", "model": "scripted"}
        return f"data: {json.dumps(header | fields)}\n\n"

    called = 0
    for say in pieces:
        calls = [
            {
                "index": index,
                "id": f"call_{number}_{index}",
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps(arguments)},
            }
            for index, (tool, arguments) in enumerate(say.calls, called)
        ]
        called += len(calls)
        extras = {"tool_calls": calls, "reasoning_content": say.thinking}
        delta = {"role": "assistant", "content": say.text} | {k: v for k, v in extras.items() if v}
        yield chunk(choices=[{"index": 0, "delta": delta}])
    finish = say.finish or ("tool_calls" if called else "stop")
    usage = {
        "prompt_tokens": say.tokens + say.cached,
        "prompt_tokens_details": {"cached_tokens": say.cached},
        "completion_tokens": 50,
        "total_tokens": say.tokens + say.cached + 50,
    }
    yield chunk(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
    yield chunk(choices=[], usage=usage) + "data: [DONE]\n\n"


def _anthropic_stream(say, number):
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": say.text})]
    blocks = blocks[: bool(say.text)] + [
        (
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for index, (tool, arguments) in enumerate(say.calls)
    ]
    usage = {"input_tokens": say.tokens, "cache_read_input_tokens": say.cached, "output_tokens": 0}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    events = [("message_start", {"message": message | {"model": "scripted", "usage": usage}})]
    for index, (block, delta) in enumerate(blocks):
        events += [
            ("content_block_start", {"index": index, "content_block": block}),
            ("content_block_delta", {"index": index, "delta": delta}),
            ("content_block_stop", {"index": index}),
        ]
    stop = {"stop_reason": "tool_use" if say.calls else "end_turn"}
    events += [("message_delta", {"delta": stop, "usage": {"output_tokens": 50}})]
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"
        for kind, data in [*events, ("message_stop", {})]
    )
