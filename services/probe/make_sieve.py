"""Make `clawline_probe/tokens.sieve`, or compare its counts with the real tokenizer's.

    pip install tiktoken
    python services/probe/make_sieve.py            # writes the sieve, the same bytes every time
    python services/probe/make_sieve.py FILE...    # prints the error on each UTF-8 text

The one input is the `o200k_base` vocabulary of OpenAI's tiktoken (MIT licence, copyright 2022
OpenAI, Shantanu Jain), whose SHA-256 tiktoken checks. No sample text goes into the sieve.
"""

import struct
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from zlib import crc32

import tiktoken

from clawline_probe.tokens import HASH_MASK, count_tokens

SIEVE = Path(__file__).with_name("clawline_probe") / "tokens.sieve"


def build_sieve(vocabulary: Iterable[bytes]) -> bytes:
    """The gaps between the sorted hashes of all tokens, two bytes each."""
    hashes = sorted({crc32(token) & HASH_MASK for token in vocabulary})
    return struct.pack(f"<{len(hashes)}H", *(b - a for a, b in pairwise([0, *hashes])))


def main(samples: list[str]) -> None:
    encoding = tiktoken.get_encoding("o200k_base")
    if not samples:
        SIEVE.write_bytes(build_sieve(encoding.token_byte_values()))
    for sample in samples:
        text = Path(sample).read_text("utf-8")
        real, estimate = len(encoding.encode_ordinary(text)), count_tokens(text)
        print(f"{(estimate - real) / (real or 1):+7.1%} {estimate:>9,} {real:>9,}  {sample}")


if __name__ == "__main__":
    main(sys.argv[1:])
