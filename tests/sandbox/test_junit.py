"""Reading per-test results, and comparing them with the baseline's."""

from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawline_shared.blobs import reference
from clawline_test_runner.junit import altered, compare, read_cases

INSIDE = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}
names = st.text(st.characters(categories=["L", "N", "P"], exclude_characters="["), min_size=1)
runs = st.dictionaries(names, st.sampled_from(list(INSIDE)), max_size=8)


def report(cases):
    rows = (f"<testcase name={quoteattr(n)}>{INSIDE[s]}</testcase>" for n, s in cases.items())
    return f"<testsuites><testsuite>{''.join(rows)}</testsuite></testsuites>".encode()


@given(runs)
def test_a_report_reads_back(cases):
    assert read_cases([report(cases)]) == cases


@given(runs, st.data())
def test_a_cut_report_is_no_evidence(cases, data):
    whole = report(cases)
    assert read_cases([whole, whole[: data.draw(st.integers(0, len(whole) - 1))]]) is None


def test_the_worst_of_two_results_with_one_name_counts():
    assert read_cases([report({"a": "failed"}), report({"a": "passed"})]) == {"a": "failed"}
    error = b"<testsuite><testcase name='a'><error/></testcase></testsuite>"
    assert read_cases([error]) == {"a": "failed"}


def test_a_case_counts_wherever_it_stands_and_a_disabled_one_has_not_passed():
    deep = "<testsuite>" * 2000 + "<testcase name='deep'/>" + "</testsuite>" * 2000
    text = f"""<testsuites><testcase name='top'><failure/></testcase>{deep}
        <testsuite><testcase name='off' status='notrun'/></testsuite></testsuites>"""
    assert read_cases([text.encode()]) == {"top": "failed", "deep": "passed", "off": "skipped"}
    assert read_cases([b"<html/>"]) is None


def test_a_report_of_several_megabytes_reads_back():
    cases = {f"测试{n}": list(INSIDE)[n % 3] for n in range(60_000)} | {"x" * 3_000_000: "failed"}
    assert read_cases([report(cases)]) == cases


def test_brackets_in_a_path_hide_no_removed_test():
    before = {"app/[id]/a.test.ts::shows[1]": "passed", "app/[id]/a.test.ts::guards": "passed"}
    after = {"app/[id]/a.test.ts::shows[2]": "passed", "app/[id]/a.test.ts::other": "passed"}
    found = compare(after, before, reference(b""), ["shows"])
    assert (found.removed, found.named) == (["app/[id]/a.test.ts::guards"], {"shows": "passed"})


@given(runs, runs)
def test_no_test_that_passed_can_stop_passing_unseen(before, after):
    found = compare(after, before, reference(b""), [])
    lost = {n for n, status in before.items() if status == "passed" != after.get(n)}
    assert lost <= {*found.new_failures, *found.removed, *found.newly_skipped}


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("tests/test_a.py::TestB::test_c", "passed"),
        ("TestB.test_c", "passed"),
        ("test_c", "failed"),
        ("tests/test_a.py::test_d[1]", "passed"),
        ("tests/test_a.py::test_d", "skipped"),
        ("tests/test_z.py::TestB::test_c", "missing"),
        ("c", "missing"),
        ("::", "missing"),
    ],
)
def test_an_agents_name_for_a_test_gets_the_worst_result_that_it_covers(name, status):
    cases = {
        "tests.test_a.TestB::test_c": "passed",
        "tests.test_b::test_c": "failed",
        "tests.test_a::test_d[1]": "passed",
        "tests.test_a::test_d[2]": "skipped",
    }
    assert compare(cases, None, reference(b""), [name]).named == {name: status}


BROKEN = {"m (cannot be loaded)": "failed"}


@pytest.mark.parametrize(
    ("before", "restored", "now", "found"),
    [
        ({"m::a[3]": "passed"}, {"m::a[3]": "failed"}, {"m::a[4]": "passed"}, ["m::a[3]"]),
        ({"m::a": "failed"}, {"m::a": "failed"}, {"m::a": "passed"}, ["m::a"]),
        ({"m::a": "failed"}, {"m::a": "passed"}, {"m::a": "passed"}, []),
        ({"m::a": "passed"}, BROKEN, {"m::a": "passed"}, list(BROKEN)),
        (BROKEN, BROKEN, {"m::trivial": "passed"}, list(BROKEN)),
        (BROKEN, {"m::a": "passed", "m::b": "passed"}, {"m::a": "passed"}, ["m::b"]),
        (BROKEN, {"m::a": "passed"}, {"m::a": "passed"}, []),
        ({}, BROKEN | {"new::a": "failed"}, {"m::a": "passed", "new::a": "passed"}, []),
    ],
)
def test_only_a_test_that_was_changed_in_order_to_pass_is_altered(before, restored, now, found):
    assert altered(before, restored, now) == found
