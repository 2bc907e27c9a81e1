"""Picking values out of JSON that someone else wrote, where any key may hold anything."""

import json
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def at(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *keys: str) -> str:
    found = at(value, *keys)
    return found.strip() if isinstance(found, str) else ""


def count_at(value: object, *keys: str) -> int | None:
    found = at(value, *keys)
    return int(found) if type(found) in (int, float) and 0 <= found < 2**53 else None


def table_at(value: object, *keys: str) -> dict[str, Any]:
    found = at(value, *keys)
    return found if isinstance(found, dict) else {}


def list_at(value: object, *keys: str) -> list[Any]:
    found = at(value, *keys)
    return found if isinstance(found, list) else []


def words_at(value: object, *keys: str) -> list[str]:
    """A list of names, or one string of them with commas between."""
    found = at(value, *keys)
    items = found.split(",") if isinstance(found, str) else list_at(found)
    return [word for item in items if isinstance(item, str | int) and (word := str(item).strip())]


def record(source: str | bytes) -> dict[str, Any]:
    """One JSON object. A log's first or last line may be torn, and is then empty."""
    try:
        return table_at(json.loads(source))
    except (ValueError, RecursionError):
        return {}


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    return [map_texts(item, change) for item in value] if isinstance(value, list | tuple) else value
