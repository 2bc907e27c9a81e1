"""Who may look, under which name, and how many at once."""

import asyncio
import base64
import contextlib
import hmac
import ipaddress
import re

from aiohttp import web

from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Server": "clawline",
}
_SHORTEST_TOKEN = 16
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+?)\.?)(?::\d{1,5})?")
_FULL = (
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\n"
    b"Content-Type: application/json\r\n\r\n"
    b'{"code":"BUSY","message":"The monitor has all the connections that it takes."}'
)


class Access:
    def __init__(self, settings: Settings) -> None:
        token = settings.monitor_token.get_secret_value() if settings.monitor_token else None
        if token and len(token) < _SHORTEST_TOKEN:
            raise ClawlineError(
                "BAD_SETTING", f"MONITOR_TOKEN needs {_SHORTEST_TOKEN} characters or more."
            )
        loopback = ipaddress.ip_address(settings.monitor_host).is_loopback
        if not (loopback or token or settings.monitor_proxy_authenticates):
            raise ClawlineError(
                "BAD_SETTING",
                f"MONITOR_HOST={settings.monitor_host} lets other machines in. Set MONITOR_TOKEN, "
                "or CLAWLINE_MONITOR_PROXY_AUTHENTICATES=true if only your proxy can reach it.",
            )
        self._token = token.encode() if token else None
        names = ("localhost", *settings.monitor_names)
        self._names = {name.lower() for name in names}

    def check(self, request: web.Request) -> None:
        # A hostile page can point a name of its own at this machine, but not an IP address.
        host = _HOST_HEADER.fullmatch(request.headers.get("Host", "").lower())
        if not host or not ((name := host[1] or host[2]) in self._names or _is_address(name)):
            raise ClawlineError(
                "BAD_HOST", "The monitor does not go by this name. See CLAWLINE_MONITOR_NAMES."
            )
        if request.method not in ("GET", "HEAD"):
            raise ClawlineError("READ_ONLY", "The monitor answers only GET and HEAD.")
        given = _token_in(request.headers.get("Authorization", ""))
        if self._token and not hmac.compare_digest(given, self._token):
            raise ClawlineError(
                "NO_TOKEN", "Give MONITOR_TOKEN as a bearer token, or as the password of any user."
            )


class Full(asyncio.Protocol):
    """Stands in for the server on a connection past the cap."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        transport.write(_FULL)
        transport.write_eof()
        # Closing with the request unread would reset the connection, and lose the answer.
        asyncio.get_running_loop().call_later(0.1, transport.abort)


def _token_in(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    with contextlib.suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
        if scheme.lower() == "bearer":
            return value.strip().encode()
    return b""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
