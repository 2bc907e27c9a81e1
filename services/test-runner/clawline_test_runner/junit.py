"""Per-test results: reading JUnit XML, comparing runs, and finding a test by an agent's name."""

import re
from collections import Counter, defaultdict
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError

from clawline_shared.contracts.core import Blob
from clawline_shared.contracts.evidence import CaseStatus, Comparison, bounded

Cases = dict[str, CaseStatus]

_WORST_FIRST: list[CaseStatus] = ["failed", "skipped", "passed"]
_FILE_ENDING = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|rb)(?=::|#| > |$)")
_SEPARATOR = re.compile(r"::|[./#\\]| > ")


def read_cases(reports: list[bytes]) -> Cases | None:
    """None if there is no report, or one of them is broken: part of a run proves nothing."""
    cases: Cases = {}
    for report in reports:
        try:
            suites = JUnitXml.fromstring(report)
        except (ParseError, JUnitXmlError, ValueError, LookupError):
            return None
        for case in (case for suite in suites for case in suite):
            name = "::".join(filter(None, [case.classname, case.name]))
            status: CaseStatus = "passed"
            if not case.is_passed:
                status = "failed" if case.is_failure or case.is_error else "skipped"
            cases[name] = min(status, cases.get(name, status), key=_WORST_FIRST.index)
    return cases if reports else None


def compare(cases: Cases, baseline: Cases | None, stored: Blob, named: list[str]) -> Comparison:
    """With no per-test baseline, no failure can be excused as an old one."""
    before = baseline or {}
    counts = Counter(cases.values())

    def became(status: CaseStatus) -> list[str]:
        return [name for name, now in cases.items() if now == status != before.get(name)]

    return Comparison(
        cases=stored,
        passed=counts["passed"],
        failed=counts["failed"],
        skipped=counts["skipped"],
        new_failures=bounded(became("failed")),
        removed=bounded(_missing(before, cases)),
        newly_skipped=bounded(became("skipped")),
        added=bounded(added(cases, before)),
        named=_look_up(named, cases),
    )


def added(cases: Cases, baseline: Cases) -> list[str]:
    return [name for name in cases if name not in baseline]


def _missing(before: Cases, after: Cases) -> list[str]:
    """Parameters may differ from run to run, so a test is missing only if it has fewer cases."""
    lost = Counter(map(_without_parameters, before)) - Counter(map(_without_parameters, after))
    return [
        name
        for name, status in before.items()
        # A failure with no class is a module that could not be loaded. It was never a test.
        if name not in after
        and _without_parameters(name) in lost
        and ("::" in name or status != "failed")
    ]


def _look_up(names: list[str], cases: Cases) -> dict[str, CaseStatus]:
    """A name stands for every case that it ends; the worst of their results is its result."""
    if not names:
        return {}
    by_last_word: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
    for case in cases:
        words = _words(case)
        by_last_word[words[-1]].append((words, case))

    def status(name: str) -> CaseStatus:
        wanted, parameters = _words(name), name.partition("[")[2]
        found = [
            cases[case]
            for words, case in by_last_word.get(wanted[-1], [])
            if all(a == b for a, b in zip(reversed(words), reversed(wanted), strict=False))
            and parameters in ("", case.partition("[")[2])
        ]
        return min(found, key=_WORST_FIRST.index) if found else "missing"

    return {name: status(name) for name in names}


def _words(name: str) -> list[str]:
    path = _FILE_ENDING.sub("", _without_parameters(name.strip()))
    return [word for word in _SEPARATOR.split(path) if word] or [""]


def _without_parameters(name: str) -> str:
    return name.partition("[")[0] or name
