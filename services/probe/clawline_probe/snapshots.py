"""A harness at one moment, and the difference between two such moments."""

import difflib
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice

from clawline_probe.layers import UNRECORDED, Layer, Part
from clawline_probe.masking import Masker
from clawline_probe.prefix import PrefixBreak, cached_form, find_break
from clawline_probe.relocation import recorded_path
from clawline_probe.report import ToolEntry

_MOST_DIFF_LINES = 200
_MOST_COMPARED_LINES = 5_000


@dataclass(frozen=True)
class Piece:
    """The stored form of a part. Fields may be added, with defaults, but never changed."""

    layer: Layer
    name: str
    chars: int
    tokens: int
    text: str | None = None


Snapshot = list[Piece]


def take_snapshot(parts: Iterable[Part], tools: Sequence[ToolEntry], mask: Masker) -> Snapshot:
    """A tool is kept as its entry in the report, so that turning capture on is no change."""
    entries = {tool.name: tool for tool in tools}
    seen: Counter[str] = Counter()
    pieces = []
    for part in parts:
        name, text = part.name, part.text and mask(cached_form(part.text))
        if part.layer == "tools_schema":
            part = Part(part.layer, name, entries[name].payload_chars)
            text = entries[name].model_dump_json(by_alias=True, exclude_none=True, indent=1)
        elif part.layer == "workspace":
            name = recorded_path(name).name
            seen[name] += 1
            name += f" ({seen[name]})" if seen[name] > 1 else ""
        if part.chars:
            pieces.append(Piece(part.layer, mask(name), part.chars, part.tokens or 0, text))
    return pieces


def encode(snapshot: Snapshot) -> str:
    return json.dumps([asdict(piece) for piece in snapshot])


def decode(stored: str) -> Snapshot:
    return [Piece(**fields) for fields in json.loads(stored)]


def content_hash(snapshot: Snapshot) -> str:
    content = [(p.layer, p.name, p.chars if p.text is None else p.text) for p in snapshot]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class PieceChange:
    layer: Layer
    name: str
    change: str
    tokens: int
    diff: list[str]


@dataclass(frozen=True)
class Difference:
    changes: list[PieceChange]
    prefix_break: PrefixBreak | None

    @property
    def tokens(self) -> int:
        return sum(change.tokens for change in self.changes)


def compare(before: Snapshot, after: Snapshot) -> Difference:
    # OpenClaw's sections can be told apart only if both runs recorded their text.
    lumped = any(piece.name == UNRECORDED for piece in [*before, *after])
    old, new = _by_name(before, lumped), _by_name(after, lumped)
    changes = []
    for key in old | new:
        was, now = old.get(key), new.get(key)
        if was and now and _same(was, now):
            continue
        tokens = (now.tokens if now else 0) - (was.tokens if was else 0)
        change = "changed" if was and now else "added" if now else "removed"
        diff = _diff(was.text if was else "", now.text if now else "")
        changes.append(PieceChange(*key, change, tokens, diff))
    unknown = {key for side in (old, new) for key, piece in side.items() if piece.text is None}

    def comparable(piece: Piece) -> str | None:
        hidden = (piece.layer, piece.name) in unknown or (lumped and piece.layer == "core")
        return None if hidden else piece.text

    earlier = "".join(comparable(piece) or "" for piece in before)
    parts = [Part(p.layer, p.name, p.chars, comparable(p), counted=p.tokens) for p in after]
    return Difference(changes, find_break(earlier, parts))


def _by_name(snapshot: Snapshot, lumped: bool) -> dict[tuple[Layer, str], Piece]:
    merged: dict[tuple[Layer, str], Piece] = {}
    for piece in snapshot:
        is_lump = lumped and piece.layer == "core"
        key = (piece.layer, UNRECORDED if is_lump else piece.name)
        so_far = merged.get(key, Piece(*key, 0, 0, ""))
        text = None if is_lump or piece.text is None else f"{so_far.text}{piece.text}"
        merged[key] = Piece(*key, so_far.chars + piece.chars, so_far.tokens + piece.tokens, text)
    return merged


def _same(was: Piece, now: Piece) -> bool:
    return was.chars == now.chars if was.text is None or now.text is None else was.text == now.text


def _diff(was: str | None, now: str | None) -> list[str]:
    if was is None or now is None:
        return []
    # Without the line break and the heading ahead of it, a file's lines keep their numbers.
    old, new = (
        text.split("\n")[2 if text.startswith("\n## ") else 0 :][:_MOST_COMPARED_LINES]
        for text in (was, now)
    )
    lines = difflib.unified_diff(old if was else [], new if now else [], n=1, lineterm="")
    return list(islice(lines, 2, 2 + _MOST_DIFF_LINES))
