"""The contents of a change's files. However many they are, a few processes move them all."""

import io
import itertools
from collections.abc import Iterable

from clawline_shared.errors import ClawlineError
from clawline_shared.git import decode
from clawline_shared.mirror import Difference, Mirror, as_text

MAX_CHANGE_BYTES = 256 * 1024 * 1024

# By blob id. None stands for no file, which is empty.
Contents = dict[str | None, bytes]


def past_the_limit(sizes: dict[str, int]) -> list[str]:
    """The files that find no room, when the smallest are taken first."""
    paths = sorted(sizes, key=sizes.__getitem__)
    totals = itertools.accumulate(sizes[path] for path in paths)
    return [path for path, total in zip(paths, totals, strict=True) if total > MAX_CHANGE_BYTES]


def check_size(sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > MAX_CHANGE_BYTES:
        raise ClawlineError(
            "CHANGE_TOO_LARGE",
            f"The changed files are over {MAX_CHANGE_BYTES:,} bytes together. "
            f"The largest is {as_text(max(sizes, key=sizes.__getitem__))}.",
        )


async def read_contents(mirror: Mirror, changes: Iterable[Difference]) -> Contents:
    """Both sides of each change."""
    paths = {blob: c.path for c in changes for blob in (c.old_blob, c.new_blob) if blob}
    contents: Contents = {None: b""}
    if not paths:
        return contents
    names = "".join(f"{blob}\n" for blob in paths).encode()
    listing = await mirror.git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=names)
    sizes = dict.fromkeys(paths.values(), 0)
    for path, size in zip(paths.values(), listing.split(), strict=True):
        sizes[path] += int(size)
    check_size(sizes)
    stream = io.BytesIO(
        await mirror.git("cat-file", "--buffer", "--batch=%(objectsize)", stdin=names)
    )
    for blob in paths:
        contents[blob] = stream.read(int(stream.readline()))
        stream.readline()
    return contents


async def write_contents(mirror: Mirror, contents: list[bytes]) -> list[str]:
    """Give the blob id of each."""
    blobs = (b"blob\nmark :1\ndata %d\n%b\nget-mark :1\n" % (len(each), each) for each in contents)
    return decode(await mirror.git("fast-import", "--quiet", stdin=b"".join(blobs))).split()
