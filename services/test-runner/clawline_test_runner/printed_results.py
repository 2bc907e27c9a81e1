"""What a run with no report printed: the results of Go and Cargo, or that no test ran."""

import re
from collections.abc import Callable

from clawline_shared.contracts.evidence import CaseStatus, Toolchain
from clawline_test_runner.junit import UNLOADED, Cases, note

_GO_STARTED = re.compile(r"=== RUN +(\S+)$")
_GO_ENDED = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)")
_CARGO_TARGET = re.compile(
    r" +(?:Running (?:unittests )?\S+ \(.*/([^\s/]+)-\w+\)|Doc-tests (\S+))$"
)
_CARGO_CASE = re.compile(
    r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)"
)
_CARGO_CRASH = re.compile(r" +process didn't exit successfully: ")
_RAN_NOTHING = re.compile(
    r"^(Ran 0 tests|=* ?no tests ran|No tests? (files? )?found|[#ℹ] tests 0$| *0 passing"
    r"|\[INFO\] No tests to run)",
    re.M,
)
# The summaries of unittest, pytest, Jest and Vitest, and Node's runner.
_SKIPPED_ALL = re.compile(
    r"^(Ran (\d+) tests? in \S+\s+OK \(skipped=\2\)"
    r"|=* ?\d+ skipped(, \d+ (deselected|warnings?))* in "
    r"| *Tests:? +\d+ skipped(, \d+ total| \()|[#ℹ] pass 0$)",
    re.M,
)
_STATUS: dict[str, CaseStatus] = {
    "PASS": "passed",
    "ok": "passed",
    "FAIL": "failed",
    "FAILED": "failed",
    "SKIP": "skipped",
    "ignored": "skipped",
}


def ran_nothing(output: str) -> bool:
    return bool(_RAN_NOTHING.search(output) or _SKIPPED_ALL.search(output))


def go_cases(output: str) -> Cases | None:
    """A package is named after its tests. One that starts and never ends has failed."""
    cases: Cases = {}
    tests: Cases = {}
    verbose = False
    for line in output.splitlines():
        if started := _GO_STARTED.search(line):
            tests[started[1]], verbose = "failed", True
        elif ended := _GO_ENDED.search(line):
            tests[ended[2]] = _STATUS[ended[1]]
        elif package := _GO_PACKAGE.match(line):
            cases |= {f"{package[2]}::{name}": status for name, status in tests.items()}
            if package[1] == "FAIL" and "failed" not in tests.values():
                cases[package[2] + UNLOADED] = "failed"
            tests = {}
    no_tests = "[no test files]" in output and "ok  \t" not in output and not cases
    return cases if verbose or no_tests else None


def cargo_cases(output: str) -> Cases | None:
    cases: Cases = {}
    target = None
    for line in output.splitlines():
        if running := _CARGO_TARGET.match(line):
            target = running[1] or f"{running[2]} (doc)"
        elif target and (case := _CARGO_CASE.match(line)):
            # A doc test is named with its line, which any edit above it moves.
            name = re.sub(r" \(line \d+\)", "", case[1])
            note(cases, f"{target}::{name}", _STATUS[case[2]])
        elif target and _CARGO_CRASH.match(line):
            cases[target + UNLOADED] = "failed"
    return cases if target and (cases or "running 0 tests" in output) else None


READERS: dict[Toolchain | None, Callable[[str], Cases | None]] = {
    "go": go_cases,
    "rust": cargo_cases,
}
