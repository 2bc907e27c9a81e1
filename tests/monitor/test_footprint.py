"""What an idle `clawline up` does not need is not loaded."""

import subprocess
import sys

IDLE = """
import asyncio, socket, sys, urllib.request
import clawline_monitor.service, clawline_probe.service
from clawline_shared.mcp_http import serve_tools

async def double(number: int) -> str:
    return f"It is {2 * number}"

def call(port):
    body = b'''{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
        "params": {"name": "double", "arguments": {"number": 4}}}'''
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/mcp", body, headers)
    return urllib.request.urlopen(request, timeout=60).read().decode()

async def main():
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
    servers = [asyncio.create_task(serve_tools("sums", {double: "2x"}, one)) for one in listeners]
    await asyncio.sleep(0.1)
    print(sorted({"mcp", "uvicorn", "markdown_it", "prometheus_client"} & set(sys.modules)))
    ports = [one.getsockname()[1] for one in listeners]
    print(await asyncio.gather(*(asyncio.to_thread(call, port) for port in ports)))
    for server in servers:
        server.cancel()
    await asyncio.wait(servers)

asyncio.run(main())
"""


def test_libraries_wait_for_their_first_use_and_the_first_callers_are_answered():
    done = subprocess.run([sys.executable, "-c", IDLE], capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, "")
    loaded, answers = done.stdout.splitlines()
    assert loaded == "[]"
    assert answers.count("It is 8") == 2
