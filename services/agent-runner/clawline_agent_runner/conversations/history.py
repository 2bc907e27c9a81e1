"""Reading sessions and their rows from the Gateway. Nothing that it returns is filtered yet."""

import asyncio
from collections.abc import AsyncIterator

from clawline_agent_runner.conversations.allow_list import text_of
from clawline_agent_runner.openclaw.gateway import Frame, Gateway
from clawline_shared.contracts.conversations import TEXT_LIMIT

_FIRST_PAGE = 10
_LATER_PAGES = 200
_WHOLE_MESSAGE_CHARS = 1_000_000
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)


def row_id(row: Frame) -> str:
    return str((row.get("__openclaw") or {}).get("id") or row.get("timestamp"))


def origin_of(row: Frame) -> str:
    """Text beside a tool call is a row of its own, under the same id as the call."""
    return f"{row_id(row)}/{(row.get('openclawStreamFallback') or {}).get('itemId', '')}"


async def sessions_since(gateway: Gateway, agent: str, time: float) -> AsyncIterator[str]:
    offset = 0
    while True:
        page = await _ask(
            gateway, "sessions.list", agentId=agent, archived="all", limit=100, offset=offset
        )
        # The order is newest first, after the pinned ones.
        for row in page["sessions"]:
            if (row.get("updatedAt") or 0) / 1000 >= time:
                yield row["key"]
            elif not row.get("pinned"):
                return
        if not page.get("hasMore"):
            return
        offset = page["nextOffset"]


async def rows_after(gateway: Gateway, key: str, last_row: str | None) -> list[Frame]:
    """Oldest first. Pages overlap, because one may begin between two rows of one message."""
    rows: list[Frame] = []
    offset, limit = 0, _FIRST_PAGE
    while True:
        page = await _ask(
            gateway, "chat.history", sessionKey=key, limit=limit, offset=offset, maxChars=TEXT_LIMIT
        )
        rows = [*page["messages"], *rows]
        ids = [row_id(row) for row in rows]
        if last_row in ids or not page.get("hasMore"):
            start = ids.index(last_row) if last_row in ids else 0
            return [await _whole(gateway, key, row) for row in rows[start:]]
        offset, limit = max(offset + 1, page["nextOffset"] - 1), _LATER_PAGES


async def _ask(gateway: Gateway, method: str, **params: object) -> Frame:
    """The Gateway refuses a read while it writes the session, and says to try again."""
    for pause in _PAUSES:
        if (response := await gateway.request(method, params))["ok"]:
            return dict(response["payload"])
        await asyncio.sleep(pause)
    return await gateway.call(method, **params)


async def _whole(gateway: Gateway, key: str, row: Frame) -> Frame:
    if row.get("role") not in ("user", "assistant") or not _is_cut(row):
        return row
    query = {"sessionKey": key, "messageId": row_id(row), "maxChars": _WHOLE_MESSAGE_CHARS}
    whole = (await _ask(gateway, "chat.message.get", **query)).get("message") or row
    if not _is_cut(whole):
        return {**whole, "openclawStreamFallback": row.get("openclawStreamFallback")}
    # The cut may fall inside a secret, and half of one matches no pattern.
    lines = text_of(whole).split("\n")[:-2]
    return {**row, "content": "\n".join([*lines, "[… the Gateway cut the rest …]"])}


def _is_cut(row: Frame) -> bool:
    return bool((row.get("__openclaw") or {}).get("truncated"))
