"""Runs the tests with the standard library alone, and writes JUnit XML if asked to."""

import os
import sys
import unittest
from xml.etree import ElementTree


class Result(unittest.TextTestResult):
    """Notes what started, since a failed or skipped setUpClass keeps its tests from starting."""

    def startTest(self, test):  # noqa: N802
        started.add(test.id())
        super().startTest(test)


def cases_in(suite):
    for test in suite:
        yield from cases_in(test) if isinstance(test, unittest.TestSuite) else [test]


def name_of(test):
    """A subtest is `its.test (parameters)`, and a fixture is `setUpClass (its.Class)`."""
    first, _, rest = test.id().partition(" ")
    return first if isinstance(test, unittest.TestCase) else f"{rest.strip('()')}.{first}"


suite, started = unittest.defaultTestLoader.discover("tests", top_level_dir="."), set()
names = [test.id() for test in cases_in(suite)]
result = unittest.TextTestRunner(verbosity=2, resultclass=Result).run(suite)

if path := os.environ.get("CLAWLINE_JUNIT"):
    failed = [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses
    outcomes = {name_of(test): "skipped" for test, _ in result.skipped}
    outcomes |= dict.fromkeys(map(name_of, failed), "failure")
    for fixture in [name for name in outcomes if name.endswith((".setUpClass", ".setUpModule"))]:
        owner, outcome = fixture.rpartition(".")[0] + ".", outcomes.pop(fixture)
        outcomes |= {n: outcome for n in names if n.startswith(owner) and n not in started}
    report = ElementTree.Element("testsuite")
    for name in dict.fromkeys([*names, *outcomes]):
        group, _, test = name.rpartition(".")
        case = ElementTree.SubElement(report, "testcase", classname=group, name=test)
        if name in outcomes:
            ElementTree.SubElement(case, outcomes[name])
    ElementTree.ElementTree(report).write(path)

sys.exit(not result.wasSuccessful())
