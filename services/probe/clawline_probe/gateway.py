"""A remote install, of which the Gateway's `sessions.usage` gives the reports and nothing else."""

import asyncio
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from clawline_probe.analysis import match_skills, recorded_mode, skills_part
from clawline_probe.checks import check_harness
from clawline_probe.findings import Finding, worst_first
from clawline_probe.generations import MARCH, is_known, nearest_generation
from clawline_probe.harness import Harness
from clawline_probe.layers import rebuild, tool_parts
from clawline_probe.loose import at, list_at, record, table_at, text_at, words_at
from clawline_probe.project_context import Source, replay_files
from clawline_probe.selection import Selection, choose_session, named_agent
from clawline_probe.stores import ListedSessions
from clawline_shared import VERSION
from clawline_shared.errors import ClawlineError

_SECONDS = 30
_MOST_SESSIONS = 200
_SCOPE = "operator.read"
_NO_SCOPE = (
    f"The Gateway granted no {_SCOPE} scope. It grants scopes to a client with only the token "
    "on loopback, and only from 2026.9. Reach it through an SSH tunnel, or copy its state "
    "directory and pass --state-dir."
)


@dataclass(frozen=True)
class Remote:
    version: str
    stores: dict[str, ListedSessions]


def fetch_remote(url: str, environment: Mapping[str, str], key: str | None = None) -> Remote:
    _check_url(url)
    token = environment.get("OPENCLAW_GATEWAY_TOKEN")
    if not token:
        raise ClawlineError("GATEWAY_AUTH", "Set OPENCLAW_GATEWAY_TOKEN to the Gateway's token.")
    try:
        version, rows = asyncio.run(asyncio.wait_for(_usage(url, token, key), _SECONDS))
    except (aiohttp.ClientError, OSError) as error:
        cause = str(error) or f"no answer in {_SECONDS} seconds"
        raise ClawlineError("GATEWAY_DOWN", f"Cannot reach the Gateway: {cause}") from None
    stores: dict[str, ListedSessions] = {}
    for row in rows:
        entry = {name: at(row, name) for name in ("sessionId", "updatedAt", "chatType")}
        entry["systemPromptReport"] = at(row, "contextWeight")
        entry["totalTokens"] = at(row, "usage", "totalTokens")
        store = stores.setdefault(text_at(row, "agentId") or "main", ListedSessions())
        store.entries[text_at(row, "key")] = entry
    return Remote(version, stores)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("ws", "wss", "http", "https"):
        raise ClawlineError("BAD_GATEWAY_URL", "Give the Gateway as ws://HOST:PORT or wss://HOST.")
    if parts.scheme in ("ws", "http") and not is_loopback(host):
        raise ClawlineError(
            "BAD_GATEWAY_URL",
            f"The token would travel to {host} unencrypted. Use wss:// or an SSH tunnel.",
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _usage(url: str, token: str, key: str | None) -> tuple[str, list[Any]]:
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(url, max_msg_size=64 * 1024 * 1024) as socket,
    ):
        await socket.receive()  # The challenge, which only a client with a device key answers.
        hello = await _call(
            socket,
            "connect",
            minProtocol=3,
            maxProtocol=4,
            role="operator",
            scopes=[_SCOPE],
            client={"id": "cli", "version": VERSION, "platform": "python", "mode": "cli"},
            auth={"token": token},
        )
        version = text_at(hello, "server", "version")
        if _SCOPE not in words_at(hello, "auth", "scopes"):
            raise ClawlineError("MISSING_SCOPE", _NO_SCOPE)
        wanted: dict[str, Any] = {"includeContextWeight": True, "limit": _MOST_SESSIONS}
        if nearest_generation(version) is not MARCH:
            wanted |= {"range": "all", **({"key": key} if key else {"agentScope": "all"})}
        return version, list_at(await _call(socket, "sessions.usage", **wanted), "sessions")


async def _call(socket: aiohttp.ClientWebSocketResponse, method: str, **params: object) -> object:
    await socket.send_json({"type": "req", "id": method, "method": method, "params": params})
    async for message in socket:
        frame = record(message.data) if message.type is aiohttp.WSMsgType.TEXT else {}
        if frame.get("id") == method:
            if frame.get("ok"):
                return frame.get("payload")
            raise _refusal(table_at(frame, "error"))
    raise ClawlineError("GATEWAY_DOWN", f"The Gateway closed the connection during {method}.")


def _refusal(error: dict[str, Any]) -> ClawlineError:
    code, message = text_at(error, "details", "code"), text_at(error, "message")
    if code.startswith(("MISSING_SCOPE", "DEVICE_", "PAIRING_")) or "missing scope" in message:
        return ClawlineError("MISSING_SCOPE", _NO_SCOPE)
    if code.startswith("AUTH_"):
        return ClawlineError("GATEWAY_AUTH", "The Gateway refused OPENCLAW_GATEWAY_TOKEN.")
    return ClawlineError("GATEWAY_REFUSED", f"The Gateway refused: {message or code}")


def remote_store(remote: Remote, selection: Selection) -> tuple[str, ListedSessions]:
    agents = sorted(remote.stores, key=lambda name: name != "main")
    agent = named_agent(selection, agents) or next(iter(agents), "main")
    return agent, remote.stores.get(agent, ListedSessions())


def analyse_remote(remote: Remote, selection: Selection) -> Harness:
    agent, store = remote_store(remote, selection)
    session = choose_session(store, agent, selection)
    report = session.report
    if not report:
        raise ClawlineError("NO_REPORT", f"The Gateway has no report of a run in {session.key}.")
    generation = report.generation
    recorded = ((one, Source(one.name, one.path)) for one in report.injected_workspace_files)
    files = replay_files(recorded, generation.files, report.caps)
    mode = recorded_mode(session, report, None)
    prompt = rebuild(files, skills_part([], report), generation, mode, report.system_prompt.chars)
    harness = Harness(
        agent_id=agent,
        agents=list(remote.stores),
        session=session,
        generation=generation,
        version=remote.version,
        mode=mode,
        caps=report.caps,
        files=files,
        listed_skills=match_skills(report, [], [])[0],
        parts=[*tool_parts(report.tools.entries, {}), *prompt],
        report=report,
        model=report.model,
        workspace=report.workspace_dir,
        private_paths={str(session.workspace): "<workspace>"} if session.workspace else {},
    )
    findings = list(check_harness(harness))
    if not is_known(remote.version):
        values = {"version": remote.version, "rules": generation.name}
        findings.append(Finding("VERSION_UNKNOWN", values))
    harness.findings = worst_first(findings)
    return harness
