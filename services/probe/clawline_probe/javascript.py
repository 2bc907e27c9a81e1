"""Strings as OpenClaw's JavaScript sees them. Every size that it reports is in UTF-16 units."""

import re
import unicodedata

# What `trim` and `\s` take for white space. Python's own set differs at both ends.
WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)

_SPACES = re.compile(f"[{WHITESPACE}]+")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_HALF_PAIR = re.compile("[\ud800-\udfff]")
_COLLATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def to_units(text: str) -> str:
    """Spell each emoji as its surrogate pair, so that `len` and slices count as JavaScript does."""

    def pair(match: re.Match[str]) -> str:
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return _ASTRAL.sub(pair, text)


def from_units(units: str) -> str:
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def whole_head(units: str, count: int) -> str:
    """At most `count` units from the start, never half an emoji."""
    head = units[:count]
    return head[:-1] if "\ud800" <= head[-1:] <= "\udbff" else head


def whole_tail(units: str, count: int) -> str:
    tail = units[-count:] if count else ""
    return tail[1:] if "\udc00" <= tail[:1] <= "\udfff" else tail


def replace_half_pairs(text: str, replacement: str = "") -> str:
    return _HALF_PAIR.sub(replacement, text)


def squeeze(text: str) -> str:
    return _SPACES.sub(" ", text).strip(" ")


def collation_key(name: str) -> tuple[list[int], str, str]:
    """`localeCompare` in English: punctuation, digits, letters; then accents; then case."""
    accented = unicodedata.normalize("NFD", name).lower()
    letters = [
        _COLLATION.index(char) if char in _COLLATION else len(_COLLATION) + ord(char)
        for char in accented
        if not unicodedata.combining(char)
    ]
    return letters, accented, name.swapcase()
