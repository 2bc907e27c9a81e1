"""Token counts in any language, offline, close to OpenAI's `o200k_base`.

Chars divided by four is off by nearly three times on Chinese. Instead, each word is covered from
left to right with the longest pieces that are tokens. Whether a piece is a token is asked of a
sieve of short hashes, which loads in milliseconds where a real tokenizer takes most of a second.
`services/probe/make_sieve.py` makes it from the vocabulary of OpenAI's tiktoken (MIT licence).
"""

import re
import struct
from collections import Counter
from functools import cache, lru_cache
from importlib.resources import files
from itertools import accumulate
from zlib import crc32

# For text known only by its size: OpenClaw's English instructions, and its JSON schemas.
CHARS_PER_TOKEN = 4.4

HASH_MASK = (1 << 28) - 1
_MISSES_BEFORE_GIVING_UP = 9
# A rule of dashes or equal signs has tokens of only a few lengths, far apart.
_MISSES_IN_A_RULE = 32
_RULE = re.compile(rb"([-=*_#.~/+%])\1{15}")
_WORD = re.compile(r" ?[^\s\d]{1,256}[\r\n]{0,8}|\d{1,3}|\s{0,63}[\r\n]|\s{1,64}(?!\S)|\s")

# Longer text is counted from evenly spaced windows.
_WHOLE_TEXT_LIMIT = 120_000
_WINDOW = 1_000


def count_tokens(text: str) -> int:
    if len(text) > _WHOLE_TEXT_LIMIT:
        stride = len(text) // (_WHOLE_TEXT_LIMIT // _WINDOW // 2)
        sample = "".join(text[start : start + _WINDOW] for start in range(0, len(text), stride))
        return round(count_tokens(sample) * len(text) / len(sample))
    return sum(_word_tokens(word) * times for word, times in Counter(_WORD.findall(text)).items())


def tokens_for_size(chars: int) -> int:
    return round(chars / CHARS_PER_TOKEN)


@cache
def _sieve() -> frozenset[int]:
    gaps = files("clawline_probe").joinpath("tokens.sieve").read_bytes()
    return frozenset(accumulate(struct.unpack(f"<{len(gaps) // 2}H", gaps)))


@lru_cache(maxsize=50_000)
def _word_tokens(word: str) -> int:
    sieve = _sieve()
    data = word.encode(errors="replace")
    if crc32(data) & HASH_MASK in sieve:
        return 1
    count = start = 0
    while start < len(data):
        longest = end = start + 1
        patience = _MISSES_IN_A_RULE if _RULE.match(data, start) else _MISSES_BEFORE_GIVING_UP
        while end < len(data) and end - longest < patience:
            end += 1
            if crc32(data[start:end]) & HASH_MASK in sieve:
                longest = end
        count += 1
        start = longest
    return count
