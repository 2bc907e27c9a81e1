"""`scripts/bench [--quick] [--json] [PART ...]`. The table is Markdown, for docs/performance.md."""

import argparse
import contextlib
import dataclasses
import importlib
import io
import json
import sys

PARTS = [
    "orchestration",
    "agents",
    "probe",
    "commands",
    "idle",
    "ingest",
    "monitor",
    "repositories",
    "large",
    "operations",
]


def figure(value, unit=""):
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def line(row):
    peer = ratio = target = ""
    if row.peer:
        peer = f"{figure(row.peer.value, row.unit)}, {row.peer.name}"
        ratio = figure(row.peer.ratio)
    if row.target is not None:
        target = figure(row.target, "" if row.peer else row.unit)
        target += "" if row.met else ", **missed**"
    return f"| {row.name} | {figure(row.value, row.unit)} | {peer} | {ratio} | {target} |"


def as_json(row):
    return {key: value for key, value in dataclasses.asdict(row).items() if value or key != "peer"}


parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
parser.add_argument("--quick", action="store_true", help="small sizes, and no peer")
parser.add_argument("--json", action="store_true", help="print JSON; the table goes to stderr")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

rows, table = [], sys.stderr if options.json else sys.stdout
print("| What | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|", file=table)
for part in options.parts or PARTS:
    with contextlib.redirect_stdout(io.StringIO()):  # Workflows tell of their progress there.
        measured = importlib.import_module(f"benchmarks.{part}").measure(peers=not options.quick)
    rows += measured
    for row in measured:
        print(line(row), file=table, flush=True)
if options.json:
    print(json.dumps(list(map(as_json, rows)), indent=2))
