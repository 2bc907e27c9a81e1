"""NATS: subjects and permissions, the connection, and leased work."""

import importlib
import sys

# nats-py imports aiohttp if it can, for WebSocket servers, which no setting allows. That would be
# a third of a short command's time. Python takes None here for a module that is not installed.
if "aiohttp" not in sys.modules:
    sys.modules["aiohttp"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("nats")
    finally:
        del sys.modules["aiohttp"]
