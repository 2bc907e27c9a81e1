"""From staged bytes to JSON values. It cleans only what is unambiguous, and repairs nothing.

Time is linear: the text is searched once, and the first broken value ends the search.
"""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NoReturn

from clawline_shared.errors import ClawlineError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64

# Where a value starts, or an attempt at one. `{name}`, `[1]` and `[a link]` are prose.
_VALUE_START = re.compile(
    r"""\{\s*+(?:["'}]|//|\w++\s*+:|\Z)
    | \[(?:\s*+\[){0,64}+\s*+[{"]
    | \[(?:\s*+\[){1,64}+\s*+[-\d\]]
    | ^\[[-+.,\s\deEtruefalsn]*+\][ \t\r]*+$""",
    re.VERBOSE | re.MULTILINE,
)
_FENCE = re.compile(r"^[ \t]*+```[\w-]*+[ \t\r]*+$", re.MULTILINE)
_CUT_TAIL = re.compile(
    r"(?:t|tr|tru|f|fa|fal|fals|n|nu|nul|[-+.eE]{1,2}|\\?u\w{0,4})?\s*+(?:```)?\s*+"
)


@dataclass
class Parsed:
    value: Any = None
    cleaning: list[str] = field(default_factory=list)
    # For JSON Lines, the line of the file that each value stood on.
    line_numbers: list[int] = field(default_factory=list)


def parse(raw: bytes, *, lines: bool) -> Parsed:
    if len(raw) > MAX_BYTES:
        raise ClawlineError("OUTPUT_TOO_LARGE", f"It is over the limit of {MAX_BYTES:,} bytes.")
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise ClawlineError(
            "BAD_ENCODING", f"Byte {error.start} is not valid {encoding}. Save it as UTF-8."
        ) from None
    if not _FENCE.sub("", text).strip():
        raise ClawlineError("EMPTY_OUTPUT", "It is empty.")
    parsed = Parsed(cleaning=[] if encoding == "utf-8" else [f"decoded {encoding}"])
    (_parse_lines if lines else _parse_one)(text, parsed)
    _check_depth(parsed.value, MAX_DEPTH + lines)
    return parsed


def serialise(value: Any, *, lines: bool) -> bytes:
    text = "".join(_ENCODER.encode(each) + "\n" for each in (value if lines else [value]))
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ClawlineError("JSON_PARSE_ERROR", "A \\u escape is half of a character.") from None


def _parse_one(text: str, parsed: Parsed) -> None:
    try:
        parsed.value = _decode(text, None)[0]
        return
    except ClawlineError as error:
        start = _VALUE_START.search(text)
        if not start or error.code in ("DUPLICATE_KEY", "OUTPUT_TOO_DEEP"):
            raise
    parsed.value, end = _decode(text, start.start())
    before, after = text[: start.start()], text[end:]
    if second := _VALUE_START.search(text, end):
        _decode(text, second.start())
        raise ClawlineError("AMBIGUOUS_JSON_VALUES", "It holds more than one value. Write one.")
    for opening, closing in ("{}", "[]"):
        if any(part.count(opening) != part.count(closing) for part in (before, after)):
            raise ClawlineError("JSON_PARSE_ERROR", f"A {opening} or {closing} has no partner.")
    _note_surroundings(f"{before}\n{after}", parsed)


def _parse_lines(text: str, parsed: Parsed) -> None:
    """Outside a fence every line must be a value: dropping one as prose could lose a record."""
    first_line, fences = 1, list(_FENCE.finditer(text))
    if len(fences) in (1, 2):
        start, end = fences[0].end(), fences[1].start() if fences[1:] else len(text)
        outside = f"{text[:start]}\n{text[end:]}"
        if _VALUE_START.search(outside):
            raise ClawlineError("AMBIGUOUS_JSON_VALUES", "It holds values outside its code fence.")
        _note_surroundings(outside, parsed)
        first_line, text = text.count("\n", 0, start) + 1, text[start:end]
    rows = [row for row in enumerate(text.split("\n"), first_line) if row[1].strip()]
    if not rows:
        raise ClawlineError("EMPTY_OUTPUT", "Its code fence is empty.")
    parsed.value, parsed.line_numbers = [], [number for number, _ in rows]
    for number, line in rows:
        try:
            parsed.value.append(_decode(line, None)[0])
        except ClawlineError as error:
            cut_early = error.code == "OUTPUT_TRUNCATED" and number != rows[-1][0]
            cause = "Each line must hold one whole value." if cut_early else error.message
            raise ClawlineError(
                "JSON_PARSE_ERROR" if cut_early else error.code,
                f"Line {number}: {cause.replace('line 1, ', '')}",
            ) from None


def _note_surroundings(text: str, parsed: Parsed) -> None:
    prose, fences = _FENCE.subn("", text)
    parsed.cleaning += ["removed a code fence"] * bool(fences)
    parsed.cleaning += ["removed surrounding text"] * bool(prose.strip())


def _decode(text: str, start: int | None) -> tuple[Any, int]:
    """The value at `start`, and its end. With no start, the whole text must be the value."""
    try:
        return (
            (_DECODER.decode(text), len(text))
            if start is None
            else _DECODER.raw_decode(text, start)
        )
    except json.JSONDecodeError as error:
        at_end = error.msg != "Extra data" and _CUT_TAIL.fullmatch(text, error.pos)
        if error.msg.startswith("Unterminated string") or (at_end and text[: error.pos].strip()):
            raise ClawlineError("OUTPUT_TRUNCATED", "It ends in the middle of a value.") from None
        where = f"line {error.lineno}, column {error.colno}"
        raise ClawlineError(
            "JSON_PARSE_ERROR", f"It is not JSON: {error.msg.removesuffix(' at')} at {where}."
        ) from None
    except ValueError:
        raise ClawlineError("JSON_PARSE_ERROR", "A number has too many digits.") from None
    except RecursionError:
        _too_deep()


def _check_depth(value: Any, limit: int) -> None:
    level = [value]
    for _ in range(limit + 1):
        containers = [each for each in level if isinstance(each, (dict, list))]
        if not containers:
            return
        level = [
            inner
            for each in containers
            for inner in (each.values() if type(each) is dict else each)
        ]
    _too_deep()


def _too_deep() -> NoReturn:
    raise ClawlineError("OUTPUT_TOO_DEEP", f"It nests over {MAX_DEPTH} levels deep.") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ClawlineError("DUPLICATE_KEY", f"The key {repeated[:100]!r} appears twice.")
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ClawlineError("JSON_PARSE_ERROR", f"{text[:20]} is not a JSON number.")
    return number


_ENCODER = json.JSONEncoder(ensure_ascii=False)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_constant=_finite, parse_float=_finite
)
