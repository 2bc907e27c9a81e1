"""Per-test results: reading JUnit XML, comparing runs, and finding a test by an agent's name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, TestCase

from clawline_shared.contracts.core import Blob
from clawline_shared.contracts.evidence import CaseStatus, Comparison, bounded

Cases = dict[str, CaseStatus]

_WORST_FIRST: list[CaseStatus] = ["failed", "skipped", "passed"]
_FILE_ENDING = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|rb)(?=::|#| > |$)")
_GO_OR_RUST_FILE = re.compile(r"^\S+\.(go|rs)::")
_SEPARATOR = re.compile(r"::|[./#\\]| > ")
# A module that cannot be loaded is one failed case, with this after its name.
UNLOADED = " (cannot be loaded)"
# How unittest, Jest and Go name such a case.
_LOAD_FAILURE = re.compile(
    r"^unittest\.loader\._FailedTest(\.|::)|Test suite failed to run(::)?"
    r"|::\[(build|setup) failed\]$"
)


def read_cases(reports: list[bytes]) -> Cases | None:
    """None if there is no report, or one of them is broken: part of a run proves nothing."""
    cases: Cases = {}
    for report in reports:
        try:
            suites = JUnitXml.fromstring(report)
        except (ParseError, JUnitXmlError, ValueError, LookupError):
            return None
        for case in (case for suite in suites for case in suite):
            name = _name(case)
            status: CaseStatus = "passed"
            if not case.is_passed:
                status = "failed" if case.is_failure or case.is_error else "skipped"
            note(cases, name, status)
    return cases if reports else None


def note(cases: Cases, name: str, status: CaseStatus) -> None:
    """Of two cases with one name, the worse counts."""
    cases[name] = min(status, cases.get(name, status), key=_WORST_FIRST.index)


def _name(case: TestCase) -> str:
    name = "::".join(filter(None, [case.classname, case.name]))
    if case.name == case.classname and case.is_failure and _FILE_ENDING.search(name):
        return f"{case.name}{UNLOADED}"  # As Vitest says it.
    if _LOAD_FAILURE.search(name) or any(
        each.message == "collection failure" for each in case.result
    ):
        return _LOAD_FAILURE.sub("", name).replace("::", ".") + UNLOADED
    return name


def compare(cases: Cases, baseline: Cases | None, stored: Blob, named: list[str]) -> Comparison:
    """With no per-test baseline, no failure can be excused as an old one."""
    before = baseline or {}
    counts = Counter(cases.values())

    def became(status: CaseStatus) -> list[str]:
        return [name for name, now in cases.items() if now == status != before.get(name)]

    # The tests of a module that has just stopped loading are not removed, but broken.
    broken = _prefixes(_unloaded(became("failed")))
    return Comparison(
        cases=stored,
        passed=counts["passed"],
        failed=counts["failed"],
        skipped=counts["skipped"],
        unloaded=bounded(_unloaded(cases)),
        new_failures=bounded(became("failed")),
        removed=bounded([name for name in missing(before, cases) if not name.startswith(broken)]),
        newly_skipped=bounded(became("skipped")),
        added=bounded(added(cases, before)),
        named=look_up(named, cases),
    )


def added(cases: Cases, baseline: Cases) -> list[str]:
    return [name for name in cases if name not in baseline]


def missing(before: Cases, after: Cases) -> list[str]:
    """Parameters may differ from run to run, so a test is missing only if it has fewer cases."""
    lost = Counter(map(_without_parameters, before)) - Counter(map(_without_parameters, after))
    return [
        name
        for name in before
        if name not in after and _without_parameters(name) in lost and not _loads(name, after)
    ]


def altered(before: Cases, restored: Cases, now: Cases) -> list[str]:
    """Tests that the change would fail, had it left them as they were.

    `restored` is a run of the tests of `before` on the code of `now`.
    """
    gone = set(missing(before, now))
    # What a module holds is first seen when it loads.
    unseen = _prefixes(_unloaded(before))
    return [
        name
        for name, status in restored.items()
        if name not in gone
        and now.get(name) != "failed"
        and (
            (status == "failed" and (name in before or _loads(name, before)))
            or (name.startswith(unseen) and (status == "failed" or name not in now))
        )
    ]


def _loads(name: str, cases: Cases) -> bool:
    """Is this a module's failure to load, where `cases` holds tests of that module?"""
    prefixes = _prefixes(_unloaded([name]))
    return bool(prefixes) and any(each.startswith(prefixes) for each in cases)


def _unloaded(names: Iterable[str]) -> list[str]:
    return [name.removesuffix(UNLOADED) for name in names if name.endswith(UNLOADED)]


def _prefixes(modules: list[str]) -> tuple[str, ...]:
    return tuple(module + joint for module in modules for joint in (".", "::"))


def look_up(names: list[str], cases: Cases) -> dict[str, CaseStatus]:
    """A name stands for every case that it ends; the worst of their results is its result."""
    if not names:
        return {}
    by_last_word: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
    for case in cases:
        words = _words(case)
        by_last_word[words[-1]].append((words, case))

    def status(name: str) -> CaseStatus:
        # Go and Cargo report a test under its package, whichever file it is in.
        wanted, parameters = _words(_GO_OR_RUST_FILE.sub("", name)), name.partition("[")[2]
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
