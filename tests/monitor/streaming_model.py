"""A scripted model that streams its reply piece by piece, thinking included."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def say(text):
    return {"content": text}


def think(text):
    return {"reasoning_content": text}


def use(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{time.time_ns()}", "type": "function", "function": function}
    return {"tool_calls": [call]}


def stage(value, name="result.json"):
    return use("write", path=f".agent-raw/{name}", content=json.dumps(value))


class StreamingModel(ThreadingHTTPServer):
    """`script` is given the request so far, and gives the pieces of the reply."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = script
        self.traffic = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def _chat(raw):
    """`step` counts the session's replies so far."""
    return SimpleNamespace(
        role=re.search(r"# (\w+) agent\\n", raw)[1].lower(),
        ticket=re.search(r"Your ticket[^:]*: (\w+)", raw)[1],
        step=sum(message["role"] == "assistant" for message in json.loads(raw)["messages"]),
    )


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.traffic.append(raw)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        finish, written = "stop", 0
        try:
            for delta in self.server.script(_chat(raw)):
                finish = "tool_calls" if "tool_calls" in delta else finish
                self.server.traffic.append(json.dumps(delta))
                written += len(json.dumps(delta))
                self._send(choices=[{"index": 0, "delta": {"role": "assistant", **delta}}])
            self._send(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
            usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": written // 4}
            self._send(choices=[], usage=usage)
            self.wfile.write(b"data: [DONE]\n\n")
        except ConnectionError:
            pass  # The Gateway has aborted the call.

    def _send(self, **chunk):
        header = {"id": "reply", "object": "chat.completion.chunk", "model": "scripted"}
        self.wfile.write(f"data: {json.dumps(header | chunk)}\n\n".encode())
