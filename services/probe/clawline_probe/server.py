"""The page and its API. They show prompts, so every answer with data needs the token."""

import asyncio
import hmac
import json
import re
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from clawline_probe.gateway import is_loopback
from clawline_probe.harness import Harness
from clawline_probe.install import Target
from clawline_probe.loose import Json
from clawline_probe.page import render_page
from clawline_probe.probing import Probe
from clawline_probe.selection import Selection
from clawline_probe.texts import text_views
from clawline_probe.views import analysis_view, history_view, probe_view, sessions_view
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import reached_at

PAGE = "/system-prompt"
API = "/api/skills/system-prompt"

_CACHED_SELECTIONS = 8
_CACHED_ANSWERS = 32
_REMOTE_SECONDS = 5
_SESSIONS_PER_PAGE = 20
_HISTORY_STEPS = 10
_PARAMETERS = ("agent", "session", "predict", "texts", "id", "search", "offset")
_STATUS = {"BAD_REQUEST": 400, "NOT_LOCAL": 400, "TOKEN_NEEDED": 401, "HOST_REFUSED": 403}
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass
class _Result:
    """One selection's harness and the answers made from it, which hold until a file changes."""

    probe: Probe
    harness: Harness
    made: float = field(default_factory=time.monotonic)
    answers: dict[tuple[str, str], bytes] = field(default_factory=dict)

    def holds(self) -> bool:
        # Neither a Gateway nor a lock leaves a trace on disk when it changes.
        unwatched = self.probe.target.gateway_url or self.harness.error
        expired = unwatched and time.monotonic() - self.made > _REMOTE_SECONDS
        return not expired and self.probe.disk.unchanged()


@dataclass
class _Answers:
    target: Target
    history_folder: Path | None
    results: dict[Selection, _Result] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def handle(self, request: web.Request) -> web.Response:
        async with self.lock:
            body = await asyncio.to_thread(self._answer, request.match_info["view"], request.query)
        return web.Response(body=body, content_type="application/json")

    def _answer(self, view: str, query: Mapping[str, str]) -> bytes:
        if unknown := [name for name in query if name not in _PARAMETERS]:
            known = ", ".join(_PARAMETERS)
            raise ClawlineError("BAD_REQUEST", f"{unknown[0]} is not one of: {known}.")
        selection = Selection(
            agent=query.get("agent") or None,
            session=query.get("session") or None,
            predict=_flag(query, "predict", default=False),
        )
        result = self.results.pop(selection, None)
        if not result or not result.holds():
            probe = Probe(self.target, self.history_folder)
            result = _Result(probe, probe.harness(selection))
        self.results = _newest(self.results | {selection: result}, _CACHED_SELECTIONS)
        key = (view, json.dumps(sorted(query.items())))
        body = result.answers.get(key) or json.dumps(_view(view, result, query)).encode()
        if view != "history":  # Another process may add to it.
            result.answers = _newest(result.answers | {key: body}, _CACHED_ANSWERS)
        return body


def _newest(items: dict[_Key, _Value], most: int) -> dict[_Key, _Value]:
    return dict(list(items.items())[-most:])


def _flag(query: Mapping[str, str], name: str, *, default: bool) -> bool:
    value = query.get(name, str(default)).lower()
    if value not in ("0", "1", "false", "true"):
        raise ClawlineError("BAD_REQUEST", f"{name} must be 0 or 1.")
    return value in ("1", "true")


def _view(view: str, result: _Result, query: Mapping[str, str]) -> Json:
    probe, harness = result.probe, result.harness
    if view == "probe":
        return probe_view(harness, texts=_flag(query, "texts", default=True))
    if view == "analysis":
        return analysis_view(harness)
    if view == "history":
        return history_view(probe.history(harness).steps(_HISTORY_STEPS))
    if view == "text":
        if text := text_views(harness).get(query.get("id", "")):
            return text()
        raise ClawlineError("UNKNOWN_TEXT", "There is no text with that id. Reload the page.")
    offset = query.get("offset", "0")
    if not (offset.isdecimal() and len(offset) < 10):
        raise ClawlineError("BAD_REQUEST", "offset must be a whole number.")
    page = probe.sessions(
        Selection(agent=harness.agent_id),
        search=query.get("search", ""),
        offset=int(offset),
        limit=_SESSIONS_PER_PAGE,
    )
    return sessions_view(page)


def _admit(request: web.Request, token: str, *, loopback: bool) -> None:
    # Another site can point its own name at 127.0.0.1, but a browser then sends that name.
    name = re.sub(r":\d+$", "", request.host).strip("[]").lower()
    if loopback and not is_loopback(name):
        raise ClawlineError(
            "HOST_REFUSED",
            "The probe answers only to a loopback name. Open the link that it printed, "
            "or have your proxy send Host: localhost.",
        )
    given = request.headers.get("Authorization", "").encode(errors="replace")
    is_open = request.path in ("/", PAGE)
    if not is_open and not hmac.compare_digest(given, f"Bearer {token}".encode()):
        raise ClawlineError(
            "TOKEN_NEEDED",
            "Send the token that the probe printed at start: Authorization: Bearer TOKEN.",
        )


def _make_app(answers: _Answers, token: str, *, loopback: bool) -> web.Application:
    page = render_page()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _admit(request, token, loopback=loopback)
            response = await handler(request)
        except (ClawlineError, OSError) as error:
            code = error.code if isinstance(error, ClawlineError) else "OS_ERROR"
            status = 404 if code.startswith("UNKNOWN_") else _STATUS.get(code, 503)
            body = {"ok": False, "code": code, "error": str(error)}
            response = web.json_response(body, status=status)
        response.headers.update(_HEADERS)
        return response

    async def show_page(request: web.Request) -> web.Response:
        if request.path != PAGE:
            raise web.HTTPFound(PAGE.lstrip("/"))
        return web.Response(text=page, content_type="text/html")

    app = web.Application(middlewares=[guard])
    app.router.add_get("/", show_page)
    app.router.add_get(PAGE, show_page)
    app.router.add_get(f"{API}/{{view:probe|analysis|text|sessions|history}}", answers.handle)
    return app


async def serve_page(
    host: str,
    port: int,
    target: Target,
    *,
    history_folder: Path | None,
    announce: Callable[[str], None],
) -> None:
    """Serve until cancelled. The link that is announced holds the token, after the `#`."""
    token = secrets.token_urlsafe(24)
    app = _make_app(_Answers(target, history_folder), token, loopback=is_loopback(host))
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "that is no host name"
            raise ClawlineError(
                "PORT_UNAVAILABLE",
                f"The probe cannot listen on {host}, port {port}: {cause}. "
                "Stop what holds the port, or choose another.",
            ) from None
        if not is_loopback(host):
            announce(f"The probe listens on {host}, unencrypted. Only its token guards it.")
        name = reached_at(host)
        address = f"[{name}]" if ":" in name else name
        announce(f"Probe: http://{address}:{runner.addresses[0][1]}{PAGE}#token={token}")
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
