"""Project Context: the user's files, and what of each reaches the model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from clawline_probe import javascript as js
from clawline_probe.cutting import Cut, Loss, cut_fitted, cut_fixed_shares, find_loss
from clawline_probe.generations import CONTEXT_FILES, FileRules
from clawline_probe.report import Caps, FileEntry

FileState = Literal["present", "missing", "empty", "cut", "ignored"]

# With less than this left of the total, OpenClaw stops at the next file that exists.
_LEAST_BUDGET = 64
_CUTS = {"fixed_shares": cut_fixed_shares, "fitted": cut_fitted}
_QUOTED_HEARTBEAT = re.compile(r"Default heartbeat prompt:\r?\n`[^`\r\n]*HEARTBEAT_OK\.`")


@dataclass(frozen=True)
class Source:
    """One file as found. `path` is OpenClaw's name for it, and `local` is where it is here."""

    name: str
    path: str
    local: Path | None = None
    content: str | None = None
    saved_ms: int | None = None
    # Why OpenClaw refuses to read it, in its own words; and why the probe could not.
    refusal: str | None = None
    read_error: str | None = None
    from_template: bool = False


@dataclass(frozen=True)
class ContextFile:
    source: Source
    # Its row in OpenClaw's report. A file that is left out altogether has none, but a reason.
    entry: FileEntry | None = None
    left_out: str | None = None
    # The text under its heading in the prompt. None if it is not known.
    block: str | None = ""
    cut: Cut | None = None
    size_fault: str | None = None

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def injected_chars(self) -> int:
        return self.entry.injected_chars if self.entry else 0

    @property
    def raw_chars(self) -> int:
        return self.entry.raw_chars if self.entry else js.length(_trimmed(self.source.content))

    @property
    def state(self) -> FileState:
        if self.source.refusal:
            return "ignored"
        if self.entry is None:
            return "missing" if self.source.content is None else "ignored"
        if self.entry.missing:
            return "missing"
        if self.entry.truncated or self.cut:
            return "cut"
        return "present" if self.entry.raw_chars else "empty"

    @property
    def reason(self) -> str | None:
        """A key of `reasons` in the language files."""
        if self.source.refusal:
            return "refused"
        if self.state == "cut":
            return "cut" if self.injected_chars else "vanished"
        if self.state == "missing" and not self.source.from_template:
            if self.injected_chars:
                return "marked_missing"
            return self.left_out or (None if self.entry else "optional")
        return "template" if self.source.from_template else self.left_out

    @cached_property
    def loss(self) -> Loss | None:
        if self.cut is None or self.source.refusal:
            return None
        return find_loss(js.to_units(_trimmed(self.source.content)), self.cut)


def _trimmed(content: str | None) -> str:
    return (content or "").rstrip(js.WHITESPACE)


def _text_to_inject(source: Source, rules: FileRules) -> str | None:
    if source.refusal:
        return f"[UNREADABLE: {source.refusal}]" if rules.names_refusals else None
    return None if source.content is None else _trimmed(source.content)


def _inject(source: Source, rules: FileRules, caps: Caps, left: int) -> tuple[ContextFile, int]:
    """One file's share of the prompt, and what is then left of the total."""
    text = _text_to_inject(source, rules)
    units = js.to_units(f"[MISSING] Expected at: {source.path}" if text is None else text)
    cap = min(caps.of(source.name), left)
    if text is not None and left < _LEAST_BUDGET:
        cut, left = Cut("", 0), 0
    elif text is not None and len(units) > cap:
        cut = _CUTS[rules.cut](units, source.name, cap).within(left)
    else:
        cut = Cut(units, len(units)).within(left)
    hidden = text is None and source.name == "BOOTSTRAP.md" and rules.retires_bootstrap
    injected = "" if hidden else cut.text
    raw_chars = 0 if text is None else len(units)
    entry = FileEntry(
        name=source.name,
        path=source.path,
        missing=text is None,
        raw_chars=raw_chars,
        injected_chars=len(injected),
        truncated=len(injected) < raw_chars,
    )
    block = js.from_units(injected)
    if rules.tidies:
        block = re.sub(r"\n{3,}", "\n\n", _QUOTED_HEARTBEAT.sub("", block))
    fault = entry.size_fault(caps.of(source.name), left)
    was_cut = text is not None and cut.text != units
    if was_cut and not entry.truncated:
        # Under a small cap, 2026.3's marker outweighs what it replaces, and the report sees no cut.
        fault = "FILE_CUT"
    file = ContextFile(source, entry, None, block, cut if was_cut else None, fault)
    return file, left - len(cut.text)


def predict_files(sources: Iterable[Source], rules: FileRules, caps: Caps) -> list[ContextFile]:
    files, left = [], caps.total
    for source in sources:
        file, left = _inject(source, rules, caps, left)
        files.append(file)
    return files


def replay_files(
    recorded: Iterable[tuple[FileEntry, Source]], rules: FileRules, caps: Caps
) -> list[ContextFile]:
    """A past run's files. One that no longer gives the recorded sizes has no known text."""
    files, left = [], caps.total
    for entry, source in recorded:
        file, after = _inject(source, rules, caps, left)
        if file.entry != entry:
            then = replace(source, content=None, refusal=None)
            file, after = _inject(then, rules, caps, left)
            fault = entry.size_fault(caps.of(entry.name), left)
            if file.entry == entry:
                file = replace(file, source=replace(source, refusal=None))
            else:
                file = ContextFile(replace(source, refusal=None), entry, None, None, None, fault)
                after = max(0, left - entry.injected_chars)
        files.append(file)
        left = after
    return files


def in_display_order(files: Iterable[ContextFile]) -> list[ContextFile]:
    """2026.9 sorts its prompt in this way. A 2026.3 prompt is in this order from the start."""
    order = {name.lower(): place for place, name in enumerate(CONTEXT_FILES)}

    def place(file: ContextFile) -> tuple[int, object]:
        name = file.name.lower()
        by_path = js.collation_key("" if name == "user.md" else file.source.path)
        return order.get(name, len(order)), (name, by_path)

    return sorted(files, key=place)


def as_sent(block: str, rules: FileRules) -> str:
    """A block after the last edits on its way to the model, which no report counts."""
    if rules.tidies:
        block = re.sub(r"\r\n?", "\n", block)
    return js.replace_half_pairs(block)
