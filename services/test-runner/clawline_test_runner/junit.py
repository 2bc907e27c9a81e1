"""Per-test results: reading JUnit XML, comparing runs, and finding a test by an agent's name."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, product
from typing import Any
from xml.etree import ElementTree

from clawline_shared.contracts.core import Blob
from clawline_shared.contracts.evidence import CaseStatus, Comparison, bounded

Cases = dict[str, CaseStatus]

_WORST_FIRST: list[CaseStatus] = ["failed", "skipped", "passed"]
_PIECES = 32
_NOT_RUN = ("notrun", "disabled")
# A bracket that starts a part of a path, as in `app/[id]/page.test.ts`, opens no parameters.
_PARAMETERS = re.compile(r"\[(?<=[^/\[]\[).*", re.S)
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
    try:
        for element in chain(*map(_elements, reports)):
            # At any depth: Node's runner puts a test that is in no suite directly under the root.
            if element.tag == "testcase":
                note(cases, *_result(element))
                element.clear()
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    return cases if reports else None


def _elements(report: bytes) -> Iterator[ElementTree.Element]:
    """Each as it ends. The parser holds up every other thread while it reads a piece.

    The pieces are few, since it reads a long attribute again from its start for each one.
    """
    parser: Any = ElementTree.XMLPullParser()
    step, last = max(1 << 20, len(report) // _PIECES), None
    for start in range(0, len(report) + step, step):
        if piece := report[start : start + step]:
            parser.feed(piece)
        else:
            parser.close()
        for _, last in parser.read_events():
            yield last
    if last is None or last.tag not in ("testsuites", "testsuite"):
        raise ValueError("This is no JUnit report.")


def note(cases: Cases, name: str, status: CaseStatus) -> None:
    """Of two cases with one name, the worse counts."""
    cases[name] = min(status, cases[name], key=_WORST_FIRST.index) if name in cases else status


def _result(element: ElementTree.Element) -> tuple[str, CaseStatus]:
    owner, own = element.get("classname"), element.get("name")
    name = "::".join(filter(None, [owner, own]))
    faults = [child.get("message") for child in element if child.tag in ("failure", "error")]
    if not faults:
        # GoogleTest and CTest tell of a disabled test by this attribute alone.
        skipped = element.find("skipped") is not None or element.get("status") in _NOT_RUN
        return name, "skipped" if skipped else "passed"
    if own == owner and _FILE_ENDING.search(name):
        name = f"{own}{UNLOADED}"  # As Vitest says it.
    elif _LOAD_FAILURE.search(name) or "collection failure" in faults:
        name = _LOAD_FAILURE.sub("", name).replace("::", ".") + UNLOADED
    return name, "failed"


def compare(cases: Cases, baseline: Cases | None, stored: Blob, named: list[str]) -> Comparison:
    """With no per-test baseline, no failure can be excused as an old one."""
    before = baseline or {}
    counts = Counter(cases.values())

    def became(status: CaseStatus) -> list[str]:
        return [name for name, now in cases.items() if now == status != before.get(name)]

    # The tests of a module that has just stopped loading are not removed, but broken.
    broken = set(chain(*_tests_of(became("failed"), before).values()))
    return Comparison(
        cases=stored,
        passed=counts["passed"],
        failed=counts["failed"],
        skipped=counts["skipped"],
        unloaded=bounded(_unloaded(cases)),
        new_failures=bounded(became("failed")),
        removed=bounded([name for name in missing(before, cases) if name not in broken]),
        newly_skipped=bounded(became("skipped")),
        added=bounded(added(cases, before)),
        named=look_up(named, cases),
    )


def added(cases: Cases, baseline: Cases) -> list[str]:
    return [name for name in cases if name not in baseline]


def missing(before: Cases, after: Cases) -> list[str]:
    """Parameters may differ from run to run, so a test is missing only if it has fewer cases."""
    if not (absent := [name for name in before if name not in after]):
        return []
    lost = Counter(map(_without_parameters, absent))
    lost -= Counter(map(_without_parameters, added(after, before)))
    loading = _tests_of(absent, after)
    return [name for name in absent if _without_parameters(name) in lost and name not in loading]


def altered(before: Cases, restored: Cases, now: Cases) -> list[str]:
    """Tests that the change would fail, had it left them as they were.

    `restored` is a run of the tests of `before` on the code of `now`.
    """
    gone, loaded = set(missing(before, now)), _tests_of(restored, before)
    # What a module holds is first seen when it loads.
    unseen = set(chain(*_tests_of(before, restored).values()))
    return [
        name
        for name, status in restored.items()
        if name not in gone
        and now.get(name) != "failed"
        and (
            (status == "failed" and (name in before or name in loaded))
            or (name in unseen and (status == "failed" or name not in now))
        )
    ]


def _tests_of(names: Iterable[str], cases: Cases) -> dict[str, list[str]]:
    """For each name that is a module's failure to load: that module's tests in `cases`, if any."""
    modules = _unloaded(names)
    ordered = sorted(cases) if modules else []
    found: dict[str, list[str]] = defaultdict(list)
    for module, joint in product(modules, (".", "::")):
        start, end = (bisect_left(ordered, module + joint + last) for last in ("", "\U0010ffff"))
        if start < end:
            found[module + UNLOADED] += ordered[start:end]
    return found


def _unloaded(names: Iterable[str]) -> list[str]:
    return [name.removesuffix(UNLOADED) for name in names if name.endswith(UNLOADED)]


def look_up(names: list[str], cases: Cases) -> dict[str, CaseStatus]:
    """A name stands for every case that it ends; the worst of their results is its result."""
    if not names:
        return {}
    # Go and Cargo report a test under its package, whichever file it is in.
    asked = {name: _words(_GO_OR_RUST_FILE.sub("", name)) for name in names}
    # Few cases hold any of the last words, and looking for them is cheaper than splitting each.
    holds_one = re.compile("|".join({re.escape(words[-1]) for words in asked.values()})).search
    by_last_word: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
    for case in filter(holds_one, cases):
        words = _words(case)
        by_last_word[words[-1]].append((words, case))

    def status(name: str) -> CaseStatus:
        wanted, parameters = asked[name], _parameters(name)
        found = [
            cases[case]
            for words, case in by_last_word.get(wanted[-1], [])
            if all(a == b for a, b in zip(reversed(words), reversed(wanted), strict=False))
            and parameters in ("", _parameters(case))
        ]
        return min(found, key=_WORST_FIRST.index) if found else "missing"

    return {name: status(name) for name in names}


def _words(name: str) -> list[str]:
    path = _FILE_ENDING.sub("", _without_parameters(name.strip()))
    return [word for word in _SEPARATOR.split(path) if word] or [""]


def _without_parameters(name: str) -> str:
    return _PARAMETERS.sub("", name) if "[" in name else name


def _parameters(name: str) -> str:
    return name.removeprefix(_without_parameters(name))
