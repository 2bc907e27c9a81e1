"""What a commit's `.gitattributes` say. The mirror itself overrides them all."""

import os
import tempfile
from pathlib import Path

from clawline_shared.git import nul_separated
from clawline_shared.mirror import Mirror

FILE = ".gitattributes"


async def attributes(
    mirror: Mirror, tree: str, paths: list[str], *names: str
) -> dict[str, dict[str, str]]:
    if not (paths and any(path.endswith(FILE) for path in await mirror.paths(tree))):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        plain, env = Mirror(Path(folder)), {"GIT_OBJECT_DIRECTORY": str(mirror.objects)}
        kind = "sha256" if len(tree) == 64 else "sha1"
        await plain.git("init", "--bare", "--template=", f"--object-format={kind}")
        await plain.git("read-tree", tree, env=env)
        listing = await plain.git(
            *("-c", f"core.attributesFile={os.devnull}", "check-attr", "--cached", "--stdin", "-z"),
            *names,
            env=env,
            stdin=os.fsencode("\0".join([*paths, ""])),
        )
    fields = nul_separated(listing)
    rules: dict[str, dict[str, str]] = {}
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if value != "unspecified":
            rules.setdefault(path, {})[name] = value
    return rules
