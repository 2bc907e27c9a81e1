"""The HTTP routes. Each reads the view, and none can reach anything else."""

import asyncio
import functools
import hashlib
from importlib import resources
from pathlib import PurePath
from typing import Any, cast

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError
from pydantic_core import to_json

from clawline_monitor import access, queries, shapes
from clawline_monitor.board import Filter
from clawline_monitor.changes import Cursor
from clawline_monitor.openapi import JSON, Route, document
from clawline_monitor.view import BOTH, EVENTS, View
from clawline_monitor.viewers import Viewers
from clawline_shared.contracts.conversations import Message
from clawline_shared.errors import ClawlineError, explain

VIEW = web.AppKey("view", View)
VIEWERS = web.AppKey("viewers", Viewers)
ACCESS = web.AppKey("access", access.Access)

_STATUS_OF = {
    "BAD_INPUT": 400,
    "NO_TOKEN": 401,
    "BAD_HOST": 403,
    "NOT_FOUND": 404,
    "NO_WORKFLOW": 404,
    "NO_SESSION": 404,
    "READ_ONLY": 405,
}
_HEADERS_OF = {
    401: {"WWW-Authenticate": 'Basic realm="Clawline monitor", charset="UTF-8"'},
    405: {"Allow": "GET, HEAD"},
    503: {"Retry-After": "2"},
}
_FILE_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": JSON,
    ".svg": "image/svg+xml",
}


async def _health(request: web.Request, query: queries.Query) -> web.Response:
    """Whether the view is up to date, and which services answer. Unless `ok`, it is a 503."""
    health = request.app[VIEW].health()
    return _json(health, 200 if health.status == "ok" else 503)


async def _workflows(request: web.Request, query: queries.WorkflowsQuery) -> shapes.Cards:
    """The board: those that wait for a person, then the active ones, then the ended ones."""
    wanted = Filter(query.group, query.condition, query.outcome, query.repository, query.q)
    group, _, order = (query.cursor or "").partition(".")
    after = (cast("shapes.Group", group), int(order)) if query.cursor else None
    return request.app[VIEW].workflows.board.page(wanted, after, query.limit)


async def _workflow(request: web.Request, query: queries.WorkflowQuery) -> shapes.Detail:
    """One workflow: its phases, tasks, runs, criteria, gates and tokens."""
    return await request.app[VIEW].workflows.detail(query.id)


async def _agents(request: web.Request, query: queries.Query) -> shapes.Agents:
    """All seven agents, at work or not."""
    return shapes.Agents(request.app[VIEW].agents())


async def _sessions(request: web.Request, query: queries.SessionsQuery) -> shapes.Sessions:
    """An agent's sessions, the newest first."""
    view = request.app[VIEW]
    found, last = view.conversations.page(query.id, query.cursor, query.limit)
    return shapes.Sessions([view.session(each) for each in found], str(last) if last else None)


async def _messages(request: web.Request, query: queries.MessagesQuery) -> shapes.Messages:
    """A page of a session's messages, the oldest first. By default it is the last page."""
    view = request.app[VIEW]
    session = view.conversations.find(query.id, query.sid)
    total, messages = await view.conversations.messages(
        session, before=query.before, after=query.after, limit=query.limit
    )
    card, pulse = view.session(session), view.conversations.pulses.get(session.id)
    draft = pulse.draft if pulse and card.state != "finished" else ""
    return shapes.Messages(card, total, [await _shown(message) for message in messages], draft)


async def _shown(message: Message) -> shapes.Shown:
    from clawline_monitor.markdown import tree_of  # A monitor that nobody reads needs no parser.

    await asyncio.sleep(0)  # Between messages, the other viewers are served.
    tree = tree_of(message.text)
    return shapes.Shown(
        message.number, message.role, message.kind, message.time, message.text, tree
    )


async def _stream(request: web.Request, query: queries.ChangesQuery) -> web.StreamResponse:
    """Changes, as server-sent events. It resumes after `Last-Event-ID`, or else after `after`."""
    if resumed := request.headers.get("Last-Event-ID"):
        query = _parse(queries.ChangesQuery, {"after": resumed})
    return await request.app[VIEWERS].serve(request, _cursor(query))


async def _changes(request: web.Request, query: queries.ChangesQuery) -> web.Response:
    """The same changes, for a viewer that polls."""
    bodies = request.app[VIEWERS].changes_after(_cursor(query))
    return web.Response(body=b'{"changes":[%b]}' % b",".join(bodies), content_type=JSON)


async def _metrics(request: web.Request, query: queries.Query) -> web.Response:
    """Metrics for Prometheus."""
    from clawline_monitor.metrics import Metrics  # Most monitors are never asked for them.

    return Metrics(request.app[VIEW], request.app[VIEWERS]).response()


async def _openapi(request: web.Request, query: queries.Query) -> dict[str, Any]:
    """This document."""
    return _document()


_SESSIONS = "/api/agents/{id}/sessions"
ROUTES = [
    Route("/api/health", _health, queries.Query, shapes.Health),
    Route("/api/workflows", _workflows, queries.WorkflowsQuery, shapes.Cards, {EVENTS}),
    Route("/api/workflows/{id}", _workflow, queries.WorkflowQuery, shapes.Detail, {EVENTS}),
    Route("/api/agents", _agents, queries.Query, shapes.Agents, BOTH),
    Route(_SESSIONS, _sessions, queries.SessionsQuery, shapes.Sessions, BOTH),
    Route(_SESSIONS + "/{sid}/messages", _messages, queries.MessagesQuery, shapes.Messages, BOTH),
    Route(
        "/api/stream", _stream, queries.ChangesQuery, shapes.Change, media_type="text/event-stream"
    ),
    Route("/api/changes", _changes, queries.ChangesQuery, shapes.Changes),
    Route("/metrics", _metrics, queries.Query, str, media_type="text/plain"),
    Route("/api/openapi.json", _openapi, queries.Query, dict),
]


def application(view: View, who: access.Access, viewer_limit: int) -> web.Application:
    app = web.Application(middlewares=[_guard])
    app[VIEW], app[VIEWERS], app[ACCESS] = view, Viewers(view, viewer_limit), who
    app.on_response_prepare.append(_add_headers)
    for route in ROUTES:
        app.router.add_get(route.path, _answering(route))
    for file in (resources.files(__package__) / "static").iterdir():
        if media_type := _FILE_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            app.router.add_get(path, _serving(file.read_bytes(), media_type))
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        request.app[ACCESS].check(request)
        if request.match_info.http_exception:
            raise ClawlineError("NOT_FOUND", "There is no such route. See /api/openapi.json.")
        return await handler(request)
    except ClawlineError as error:
        return _json(shapes.Refusal(error.code, error.message), _STATUS_OF.get(error.code, 503))


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(access.HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


def _answering(route: Route) -> Handler:
    async def answer(request: web.Request) -> web.StreamResponse:
        query = _parse(route.query, {**request.query, **request.match_info})
        if not route.needs <= request.app[VIEW].has_read:
            raise ClawlineError("CATCHING_UP", "The monitor is reading the streams. Try again.")
        reply = await route.handler(request, query)
        return reply if isinstance(reply, web.StreamResponse) else _json(reply)

    return answer


def _serving(content: bytes, media_type: str) -> Handler:
    tag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
    headers = {"ETag": tag, "Cache-Control": "no-cache"}

    async def serve(request: web.Request) -> web.Response:
        if tag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        return web.Response(body=content, content_type=media_type, charset="utf-8", headers=headers)

    return serve


def _parse(model: type[queries.AQuery], given: dict[str, str]) -> queries.AQuery:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise ClawlineError("BAD_INPUT", explain(error)) from None


def _cursor(query: queries.ChangesQuery) -> Cursor | None:
    epoch, _, number = (query.after or "").partition("-")
    return (epoch, int(number)) if query.after else None


def _json(value: object, status: int = 200) -> web.Response:
    headers = _HEADERS_OF.get(status)
    return web.Response(body=to_json(value), status=status, content_type=JSON, headers=headers)


@functools.cache
def _document() -> dict[str, Any]:
    return document(ROUTES)
