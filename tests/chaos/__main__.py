"""`scripts/chaos [--seed N] [--kills N] [--workflows N] [--image IMAGE]`."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.storm import storm

parser = argparse.ArgumentParser(prog="scripts/chaos")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--kills", type=int, default=50)
parser.add_argument("--workflows", type=int, help="default: two for every five kills")
parser.add_argument("--image", help="use Docker with this image, instead of bubblewrap")
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="clawline-chaos-"))
workflows = options.workflows or max(5, options.kills * 2 // 5)
violations, counts = asyncio.run(
    storm(folder, options.seed, options.kills, workflows, options.image)
)
if violations:
    print(*violations, f"The home and its logs are kept in {folder}.", sep="\n")
else:
    shutil.rmtree(folder)
counts["violations"] = len(violations)
print(", ".join(f"{count} {name}" for name, count in counts.items()))
sys.exit(bool(violations))
