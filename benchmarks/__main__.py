"""`scripts/bench [--quick] [--json] [PART ...]`."""

import argparse
import contextlib
import dataclasses
import importlib
import io
import json
import sys

PARTS = [
    "commands",
    "orchestration",
    "ingest",
    "agents",
    "probe",
    "monitor",
    "operations",
    "repositories",
]

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
parser.add_argument("--quick", action="store_true", help="small sizes, and no peer")
parser.add_argument("--json", action="store_true")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

rows = []
for part in options.parts or PARTS:
    with contextlib.redirect_stdout(io.StringIO()):  # Workflows tell of their progress there.
        measured = importlib.import_module(f"benchmarks.{part}").measure(peers=not options.quick)
    for row in measured:
        rows.append(dataclasses.asdict(row))
        verdict = {True: "met", False: "MISSED", None: ""}[row.met]
        line = f"{row.name:<72} {row.value:>10,.2f} {row.unit:<8} {row.target} {verdict}"
        print(line.rstrip(), file=sys.stderr if options.json else sys.stdout, flush=True)
if options.json:
    print(json.dumps(rows, indent=2))
