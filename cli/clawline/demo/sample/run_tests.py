"""Runs the tests with the standard library alone, and writes JUnit XML if asked to."""

import os
import sys
import unittest
from xml.etree import ElementTree


def cases_in(suite):
    for test in suite:
        yield from cases_in(test) if isinstance(test, unittest.TestSuite) else [test]


suite = unittest.defaultTestLoader.discover("tests", top_level_dir=".")
names = [test.id() for test in cases_in(suite)]
result = unittest.TextTestRunner(verbosity=2).run(suite)

if path := os.environ.get("CLAWLINE_JUNIT"):
    # A subtest's id is its test's id, then a space and its parameters.
    outcomes = {test.id().split()[0]: "skipped" for test, _ in result.skipped}
    outcomes |= {test.id().split()[0]: "failure" for test, _ in result.failures + result.errors}
    report = ElementTree.Element("testsuite")
    for name in names:
        group, _, test = name.rpartition(".")
        case = ElementTree.SubElement(report, "testcase", classname=group, name=test)
        if name in outcomes:
            ElementTree.SubElement(case, outcomes[name])
    ElementTree.ElementTree(report).write(path)

sys.exit(not result.wasSuccessful())
