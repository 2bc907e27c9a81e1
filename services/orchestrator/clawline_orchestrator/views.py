"""A workflow as people read it: its status, its records and its report."""

from collections import defaultdict
from collections.abc import Iterable

from clawline_orchestrator import gates, people, tasks
from clawline_orchestrator.facts import Facts, Reviewed
from clawline_orchestrator.records import Concern, Run, TaskStatus
from clawline_orchestrator.state import State
from clawline_orchestrator.unfinished import unmerged
from clawline_shared.contracts import report as parts
from clawline_shared.contracts.commands import Round, Snapshot, Status, Topic
from clawline_shared.contracts.core import Condition, Phase, Record, Usage
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Pinned
from clawline_shared.contracts.outputs import Duty, Finding, Release
from clawline_shared.settings import Settings


def status(state: State) -> Status:
    workflow, facts = state.workflow, Facts(state)
    pinned = next(facts.results(Pinned), None)
    diff, run, usage = facts.diff, facts.evidence, state.usage()
    revises = workflow.revises and Round(
        workflow_id=workflow.revises.workflow,
        branch=workflow.branch,
        rebased=bool(pinned and pinned.start != pinned.tip),
    )
    return Status(
        workflow_id=workflow.id,
        phase=workflow.phase,
        condition=workflow.condition,
        outcome=workflow.outcome,
        reason=workflow.reason,
        explanation=workflow.explanation,
        repo=workflow.path,
        branch=facts.delivered_as,
        commit=state.candidate if diff.file_count else None,
        base=pinned.commit if pinned else None,
        base_branch=workflow.base_branch,
        revises=revises,
        evidence=_evidence(facts),
        title=tasks.title_of(workflow.request),
        flow=workflow.flow,
        next=_next_commands(state),
        working_on=[t.title for t in state.tasks.values() if t.status is TaskStatus.RUNNING],
        diffstat={"files": diff.file_count, "added": diff.added, "removed": diff.removed}
        if diff.file_count
        else None,
        tests=_test_counts(run) if run else None,
        sandbox=run.sandbox.kind if run else None,
        usage=usage,
        tokens_counted=bool(usage.total) or state.settings.agent_runtime != "command",
        budget=workflow.budget,
        cost=_cost(usage, state.settings),
        events=workflow.events,
        created_at=workflow.created_at,
        updated_at=workflow.updated_at,
    )


def snapshot(state: State) -> Snapshot:
    def dump(records: Iterable[Record]) -> list[dict[str, object]]:
        return [record.model_dump(mode="json") for record in records]

    return Snapshot(
        workflow=state.workflow.model_dump(mode="json"),
        tasks=dump(state.tasks.values()),
        runs=dump(state.runs.values()),
        dispatches=dump(state.dispatches.values()),
        approvals=dump(state.approvals.values()),
    )


def report(state: State) -> parts.Report:
    facts = Facts(state)
    diff, reviews, release = facts.diff, facts.reviews, facts.latest(Duty.RELEASE)

    def test_run(run: TestEvidence | None) -> parts.TestRun | None:
        if run is None:
            return None
        passes = gates.why_tests_fail(run, facts.baseline) is None
        return parts.TestRun(passes=passes, summary=gates.describe_tests(run), evidence=run)

    return parts.Report(
        status=status(state),
        request=state.workflow.request,
        feedback=state.workflow.revises.feedback if state.workflow.revises else [],
        criteria=gates.criterion_results(facts),
        diffstat=parts.Diffstat(
            file_count=diff.file_count, added=diff.added, removed=diff.removed, files=diff.files
        )
        if diff.file_count
        else None,
        baseline=test_run(facts.baseline),
        tests=test_run(facts.evidence) if diff.file_count else None,
        reviews=[
            parts.ReviewRound(
                phase=each.task.phase,
                since=each.since,
                commit=each.commit,
                approved=each.approved,
                claim=parts.ReviewClaim(verdict=each.review.verdict, summary=each.review.summary),
            )
            for each in reviews
        ],
        findings=[
            parts.FindingFate(
                finding=finding, commit=each.commit, fate=_fate(finding, reviews[index + 1 :])
            )
            for index, each in enumerate(reviews)
            for finding in each.review.findings
        ],
        release=parts.ReleaseClaim(release=release.output(Release)) if release else None,
        decisions=[
            parts.Decision(question=each.text, action=each.action, actor=each.actor, note=each.note)
            for each in state.approvals.values()
            if each.actor and each.action
        ],
        phases=_phase_costs(state),
        agents=_agents(state),
    )


def _agents(state: State) -> list[parts.AgentUsed]:
    """One row for each agent, and one more for each change of its model or harness."""
    rows = {}
    for each in state.dispatches.values():
        if each.ended and each.number == 1:
            key = (each.agent, each.ended.model, each.harness and each.harness.fingerprint)
            rows[key] = parts.AgentUsed(agent=each.agent, model=key[1], harness=each.harness)
    return list(rows.values())


def _evidence(facts: Facts) -> list[Topic]:
    """What bears on the present stop."""
    workflow, approval = facts.workflow, facts.state.open_approval
    if workflow.condition in (Condition.ACTIVE, Condition.TERMINAL):
        return []
    if workflow.phase is Phase.INTAKE:
        return ["log"] if facts.baseline else []
    topics: list[Topic] = []
    if workflow.phase is Phase.ARCHITECTURE_GATE:
        topics.append("design")
    unproven = approval and approval.concern in (Concern.UNPROVEN, Concern.NO_GO)
    if unproven or workflow.phase is Phase.REQUIREMENT_GATE:
        topics.append("requirements")
    if facts.diff.file_count or unmerged(facts):
        topics.append("diff")
    if facts.reviews and not facts.reviews[-1].approved:
        topics.append("findings")
    if (
        facts.diff.file_count
        and (run := facts.evidence)
        and gates.why_tests_fail(run, facts.baseline)
    ):
        topics.append("log")
    if workflow.condition is Condition.HOLD or not topics or (approval and approval.task):
        topics.append("transcript")
    return topics


def _next_commands(state: State) -> list[str]:
    if state.workflow.condition is Condition.ACTIVE:
        return []
    approval = state.open_approval
    arguments = {"answer": " TEXT"}
    if approval and approval.concern is Concern.BUDGET:
        arguments["resume"] = f" --budget {2 * max(state.workflow.budget, state.usage().spent)}"
    return [
        f"clawline {action} {state.workflow.id}{arguments.get(action, '')}"
        for action in people.choices(state)
    ]


def _test_counts(run: TestEvidence) -> dict[str, int]:
    counts = run.results.model_dump(include={"passed", "failed", "skipped"}) if run.results else {}
    return {**counts, "exit_code": run.exit_code}


def _fate(finding: Finding, later: list[Reviewed]) -> str:
    if finding.severity == "minor":
        return "noted; it did not block"
    approving = next((each for each in later if each.approved), None)
    return f"sent back; {approving.commit[:8]} then passed review" if approving else "open"


def _phase_costs(state: State) -> list[parts.PhaseCost]:
    runs_in: dict[Phase, list[Run]] = defaultdict(list)
    for run in state.runs.values():
        runs_in[state.tasks[run.task].phase].append(run)
    costs = []
    for phase, runs in runs_in.items():
        usage = sum((state.usage(run.id) for run in runs), Usage())
        turns = [len(state.dispatches_of(run.id)) for run in runs if run.session]
        cost = parts.PhaseCost(
            phase=phase,
            seconds=round(_busy_seconds(state, runs), 2),
            runs=len(turns),
            repairs=sum(turns) - len(turns),
            usage=usage,
            cost=_cost(usage, state.settings),
        )
        costs.append(cost)
    return costs


def _busy_seconds(state: State, runs: list[Run]) -> float:
    """Time in which any of the runs was going. Parallel runs count once; waiting does not."""
    spans = sorted((run.started_at, run.ended_at or state.now) for run in runs if run.started_at)
    total, reached = 0.0, state.workflow.created_at
    for start, end in spans:
        total += max(0.0, (end - max(start, reached)).total_seconds())
        reached = max(reached, end)
    return total


def _cost(usage: Usage, settings: Settings) -> float | None:
    """Prices are per million tokens. Cached tokens cost as much as input unless priced."""
    if settings.price_input is None or settings.price_output is None:
        return None
    prices = {name: getattr(settings, f"price_{name}") for name, _ in usage}
    total = sum(
        count * (settings.price_input if prices[name] is None else prices[name])
        for name, count in usage
    )
    return round(float(total) / 1e6, 4)
