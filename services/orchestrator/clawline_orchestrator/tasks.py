"""Code builds every task: what is to be done, on which commit, and with what to read."""

from clawline_orchestrator import gates
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.steps import NewTask
from clawline_shared.contracts.commands import REQUEST_LIMIT
from clawline_shared.contracts.core import Flow, Phase
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import (
    Assignment,
    Cite,
    Deliver,
    Merge,
    Pin,
    Section,
    Suite,
    Test,
    TurnEnded,
)
from clawline_shared.contracts.outputs import PLAN, RESULT, Duty, PlannedTask
from clawline_shared.contracts.report import CriterionResult
from clawline_shared.redaction import mask_secrets
from clawline_shared.text import abridge, listed, one_line, printable

# The keys of the tasks that a phase has only one of.
PIN, ADOPT, AGENT, TESTS, CITE, DELIVER = "pin", "adopt", "agent", "tests", "cite", "deliver"

_TITLE_LIMIT = 72
_ARTIFACTS = {
    "requirements.json": ("Requirements", Duty.REQUIREMENTS, RESULT),
    "design.json": ("Design", Duty.DESIGN, RESULT),
    "plan.jsonl": ("Planned tasks", Duty.DESIGN, PLAN),
    "review.json": ("The last review, of what was written until then", Duty.REVIEW, RESULT),
    "coverage.json": ("Tests named for each criterion", Duty.TESTING, RESULT),
}


def title_of(request: str) -> str:
    return _title(request.strip().partition("\n")[0].lstrip("# "))


def _title(text: str) -> str:
    """It becomes a commit's subject. A credential is masked before the cut can disguise it."""
    return one_line(mask_secrets(printable(text)), _TITLE_LIMIT)


def pin(facts: Facts) -> NewTask:
    workflow = facts.workflow
    work = Pin(
        path=workflow.path,
        base=workflow.base_ref,
        follow=workflow.base_branch if workflow.visit > 1 or workflow.revises else None,
        branch=workflow.branch,
        test_command=workflow.test_command,
        folder=workflow.folder,
        continuing=workflow.revises and workflow.revises.continuing,
    )
    return NewTask(PIN, "Pin the base commit", work)


def baseline(facts: Facts) -> NewTask:
    work = Test(commit=facts.base, environment=facts.test_environment)
    return NewTask(TESTS, "Run the baseline tests", work)


def tests(facts: Facts, *, try_on_base: bool) -> NewTask:
    testing = facts.workflow.phase is Phase.TESTING
    compared = [run.results for run in facts.results(TestEvidence) if run.results]
    work = Test(
        commit=facts.candidate,
        environment=facts.test_environment,
        base=_suite(facts.baseline),
        acceptance=None if testing else _suite(facts.last_run_in(Phase.TESTING)),
        failed_runs=[results.cases for results in compared if results.new_failures],
        named=[name for names in facts.coverage.values() for name in names],
        try_on_base=try_on_base,
    )
    return NewTask(TESTS, "Run the tests", work)


def _suite(run: TestEvidence | None) -> Suite | None:
    return (
        Suite(commit=run.commit, cases=run.results.cases if run.results else None) if run else None
    )


def merge_key(key: str) -> str:
    return f"merge {key}"


def merge(facts: Facts, key: str, commit: str) -> NewTask:
    """A planned task's title is its commit's subject. Of other work, its author knows best."""
    task = facts.visit[key]
    subject = task.outputs.get(RESULT, {}).get("subject") if key == AGENT else None
    tested_before = any(
        each.duty is Duty.TESTING and each.commit for each in facts.done if each != task
    )
    corrects = task.phase is Phase.DEVELOPER_REWORK or (task.duty is Duty.TESTING and tested_before)
    work = Merge(
        base=facts.base,
        onto=facts.candidate,
        commit=commit,
        project=facts.pinned.project,
        subject=subject and _title(subject),
        fold_above=facts.start if corrects else None,
    )
    return NewTask(merge_key(key), f'Merge "{task.title}"', work)


def adopt(facts: Facts) -> NewTask:
    """A revision's first candidate is its branch. Reviews and tests cover all of it again."""
    start, project = facts.start, facts.pinned.project
    work = Merge(base=facts.base, onto=start, commit=start, project=project)
    return NewTask(ADOPT, "Take up the branch", work)


def cite(facts: Facts) -> NewTask:
    """A citation lapses when its file changes, or the criteria are written again."""
    written = facts.latest(Duty.REQUIREMENTS)
    latest = {
        citation.criterion: (each.commit, citation)
        for each in facts.reviews
        if each.approved and written and each.task.visit > written.visit
        for citation in each.review.citations
    }
    work = Cite(commit=facts.candidate, citations=list(latest.values()))
    return NewTask(CITE, "Check the reviewer's citations", work)


def deliver(facts: Facts) -> NewTask:
    workflow = facts.workflow
    work = Deliver(
        path=workflow.path,
        branch=workflow.branch,
        commit=facts.candidate,
        tip=facts.pinned.tip,
        spare=f"clawline/{workflow.id}" if workflow.revises else None,
    )
    return NewTask(DELIVER, "Create the branch", work)


def requirements(facts: Facts) -> NewTask:
    return _assign(
        facts,
        Duty.REQUIREMENTS,
        "Write the acceptance criteria",
        "Turn the request into acceptance criteria.",
        _artifacts(facts, "requirements.json"),
    )


def design(facts: Facts) -> NewTask:
    return _assign(
        facts,
        Duty.DESIGN,
        "Design the change",
        "Design the change, and split it into tasks that together cover every criterion.",
        [*_artifacts(facts, "requirements.json", "design.json", "plan.jsonl"), *_change(facts)],
    )


def whole_request(facts: Facts) -> NewTask:
    """The fast flow's only development task."""
    return _assign(
        facts,
        Duty.DEVELOPMENT,
        title_of(facts.workflow.request),
        "Carry out the request, and add tests that show it. Nobody else will write any.",
        [],
    )


def revision(facts: Facts, feedback: str) -> NewTask:
    instructions = (
        "The change was delivered, and its owner has sent feedback. Act on the latest feedback, "
        "and keep the rest working. The tree may hold the owner's own commits: keep their work."
    )
    if facts.workflow.flow is Flow.FAST:
        instructions += " Add tests that show it. Nobody else will write any."
    sections = [*_artifacts(facts, "requirements.json", "design.json"), *_change(facts)]
    return _assign(facts, Duty.DEVELOPMENT, title_of(feedback), instructions, sections)


def planned(facts: Facts, key: str, task: PlannedTask, conflict: tuple[str, str] | None) -> NewTask:
    instructions = (
        f"Carry out task {task.id} only; other tasks are in other hands. "
        f"It serves {listed(task.criteria, 50) or 'the design'}. "
        f"Another agent writes the acceptance tests afterwards.\n\n{task.instructions}"
    )
    sections = _artifacts(facts, "requirements.json", "design.json")
    if conflict:
        title = "An earlier solution, which conflicts with work merged since. Redo it on this tree"
        sections.insert(0, Section(title=title, filename="conflict.diff", diff=conflict))
    return _assign(facts, Duty.DEVELOPMENT, task.title, instructions, sections, key=key)


def rework(facts: Facts) -> NewTask:
    setback = facts.workflow.setback
    return _assign(
        facts,
        Duty.DEVELOPMENT,
        f"Fix: {setback.reason}" if setback else "Fix the change",
        "The change came back. Mend the cause, and keep the rest working.",
        [*_artifacts(facts, "requirements.json", "design.json"), *_change(facts)],
    )


def review(facts: Facts) -> NewTask:
    since, candidate = facts.reviewed_up_to, facts.candidate
    sections = [
        Section(title="The diff to review", filename="review.diff", diff=(since, candidate)),
        *_observed(facts),
        *_ignored(facts),
        *_artifacts(facts, "requirements.json", "design.json", "review.json"),
    ]
    if since != facts.base:
        approved = (facts.base, since)
        sections.append(Section(title="Already approved", filename="approved.diff", diff=approved))
    if facts.workflow.phase is Phase.TEST_CODE_REVIEW:
        title = "Review the tests"
        instructions = "Review the tests. Does each named test really show its criterion?"
        sections[1:1] = [_criteria(facts), *_artifacts(facts, "coverage.json")]
    else:
        title, instructions = "Review the change", "Review the change against what was asked."
        if facts.criteria:
            instructions += " Acceptance tests are added next, so their absence is no finding."
    return _assign(facts, Duty.REVIEW, title, instructions, sections, since=since)


def testing(facts: Facts) -> NewTask:
    revises = facts.workflow.revises
    return _assign(
        facts,
        Duty.TESTING,
        f"Test: {title_of(revises.feedback[-1] if revises else facts.workflow.request)}",
        "Add the tests that are missing, and name the tests that show each criterion.",
        [*_artifacts(facts, "requirements.json", "design.json", "coverage.json"), *_change(facts)],
    )


def triage(facts: Facts) -> NewTask:
    return _assign(
        facts,
        Duty.TRIAGE,
        "Find the cause",
        "Change nothing. Find the cause, and name the phase that must mend it: DEVELOPER_REWORK "
        "for wrong code, TESTING for a wrong test, ARCHITECTURE for a design that cannot work, "
        "REQUIREMENTS for a wrong criterion, or UNKNOWN to ask a person.",
        [*_artifacts(facts, "requirements.json", "design.json"), *_change(facts)],
    )


def release(facts: Facts) -> NewTask:
    return _assign(
        facts,
        Duty.RELEASE,
        "Decide on the release",
        "Decide whether this change is fit to hand over, and write its notes and rollback plan.",
        [
            _criteria(facts),
            *_observed(facts),
            *_artifacts(facts, "design.json", "review.json"),
            *_change(facts),
        ],
    )


def describe_criterion(result: CriterionResult, *, whole: bool = False) -> str:
    tests = result.test_lines
    if result.citation:
        tests.append(f"{result.citation.file}:{result.citation.line}")
    lacking = "no citation" if result.criterion.verify == "review" else "no test named"
    evidence = listed(tests, 20) or lacking
    text = result.criterion.text if whole else one_line(result.criterion.text)
    return f"{result.criterion.id} {result.proof} ({evidence}): {text}"


def text_section(title: str, filename: str, text: str) -> Section:
    return Section(title=title, filename=filename, text=abridge(text, 30_000))


def log_section(run: TestEvidence, baseline: TestEvidence | None) -> Section:
    if check := gates.failed_check(run, baseline):
        return Section(title=f"The host's {check.name} log", filename="check.log", blob=check.log)
    return Section(title="The host's test log", filename="tests.log", blob=run.log)


def _assign(
    facts: Facts,
    duty: Duty,
    title: str,
    instructions: str,
    sections: list[Section],
    *,
    key: str = AGENT,
    since: str | None = None,
) -> NewTask:
    if setback := facts.workflow.setback:
        why = text_section("Why this came back", "setback.txt", setback.reason)
        sections = [why, *setback.sections, *sections]
    if revises := facts.workflow.revises:
        about = (
            "The owner's feedback on the delivered change, the latest last. It outranks the rest"
        )
        text = abridge("\n\n---\n\n".join(revises.feedback), 2 * REQUEST_LIMIT)
        sections = [Section(title=about, filename="feedback.md", text=text), *sections]
    work = Assignment(
        duty=duty,
        instructions=instructions,
        commit=facts.candidate,
        since=since,
        subject=facts.subject if since else None,
        sections=sections,
    )
    return NewTask(key, _title(title), work)


def _artifacts(facts: Facts, *filenames: str) -> list[Section]:
    sections = []
    for filename in filenames:
        title, duty, name = _ARTIFACTS[filename]
        if (task := facts.latest(duty)) and name in task.artifacts:
            sections.append(Section(title=title, filename=filename, blob=task.artifacts[name]))
    return sections


def _change(facts: Facts) -> list[Section]:
    diff = (facts.base, facts.candidate)
    section = Section(title="The change so far", filename="change.diff", diff=diff)
    return [section] if facts.diff.file_count else []


def _criteria(facts: Facts) -> Section:
    """Citations are checked only at release, so a reviewer sees the criteria that tests show."""
    at_release = facts.workflow.phase is Phase.RELEASE_VERIFICATION
    results = gates.criterion_results(facts)
    shown = [each for each in results if at_release or each.criterion.verify == "test"]
    # Whole, since an example's spaces may be what the criterion is about.
    lines = [describe_criterion(each, whole=True) for each in shown]
    return text_section("The criteria, as the host checked them", "criteria.txt", "\n".join(lines))


def _ignored(facts: Facts) -> list[Section]:
    left_out = {path for ended in facts.results(TurnEnded) for path in ended.ignored}
    paths = sorted(left_out - {file.path for file in facts.diff.files})
    title = "Files that the author wrote, and .gitignore kept out of the change"
    return [text_section(title, "ignored.txt", "\n".join(paths))] if paths else []


def _observed(facts: Facts) -> list[Section]:
    if not (run := facts.evidence):
        return []
    lines = [gates.describe_tests(run)]
    if (pass_anyway := run.pass_without_change) is not None:
        lines.append(f"New tests that pass without the change: {listed(pass_anyway) or 'none'}")
    return [text_section("The host's test run of this commit", "tests.txt", "\n".join(lines))]
