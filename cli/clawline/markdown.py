"""A report as Markdown, fit for a pull request. No agent's text can become markup."""

import re
from collections.abc import Iterable, Sequence

from clawline_shared.contracts.evidence import Harness, SandboxFacts
from clawline_shared.contracts.report import CriterionResult, Report
from clawline_shared.redaction import mask_paths, mask_secrets
from clawline_shared.text import fenced, listed, one_line

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")


def render(report: Report) -> str:
    status = report.status
    where = f"Branch {_text(status.branch)}" if status.branch else "Not delivered"
    if status.commit and status.base:
        where += f", commit `{status.commit[:12]}`, on `{status.base[:12]}`"
    blocks = [
        f"# {_text(status.title)}",
        f"**{status.standing}**. {where}. Workflow `{status.workflow_id}`, {status.flow} flow.",
        _text(mask_paths(status.reason or "", (status.repo,))),
        "*Observed* is what the host saw for itself. *Claimed* is an agent's word.",
        "## Request",
        fenced(mask_secrets(report.request)),
        *["## Feedback on earlier rounds"] * bool(report.feedback),
        *(fenced(mask_secrets(text)) for text in report.feedback),
        *_table(
            "Criteria (the wording and the choice of tests are claimed)",
            ["Id", "Criterion", "Result", "Evidence"],
            map(_criterion, report.criteria),
        ),
        *_diffstat(report),
        *_tests(report),
        *_table(
            "Reviews (observed: each verdict is computed from the findings)",
            ["Phase", "Commits", "Verdict", "The reviewer's words (claimed)"],
            [
                [
                    r.phase,
                    f"{r.since[:8]}..{r.commit[:8]}",
                    "approved" if r.approved else "sent back",
                    f"{r.claim.verdict}: {r.claim.summary}",
                ]
                for r in report.reviews
            ],
        ),
        *_table(
            "Findings (claimed; their fate is observed)",
            ["Severity", "Place", "Problem", "Fate"],
            [
                [f.finding.severity, f.finding.place, f.finding.problem, f.fate]
                for f in report.findings
            ],
        ),
        *_table(
            "People's decisions (observed)",
            ["Who", "Decision", "On", "Note"],
            [
                [d.actor, d.action, mask_paths(d.question, (status.repo,)), d.note]
                for d in report.decisions
            ],
        ),
        *_release(report),
        *_costs(report),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: object) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(mask_secrets(str(text)), 20_000))
    # A backslash does not stop a forge from notifying whoever is named; a word joiner does.
    return re.sub(r"(?<!\w)@(?=\w)", "@\u2060", escaped)


def _table(title: str, header: list[str], rows: Iterable[Sequence[object]]) -> list[str]:
    if not (body := [[_text(cell) for cell in row] for row in rows]):
        return []
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body]]
    return [f"## {title}", "\n".join(lines)]


def _criterion(result: CriterionResult) -> list[str]:
    evidence = result.test_lines
    if result.citation:
        evidence.append(f"a reviewer cites {result.citation.file}:{result.citation.line}")
    proof = result.proof + ("" if result.source == result.proof else f" ({result.source})")
    text = result.criterion.text + ("" if result.criterion.required else " (optional)")
    return [result.criterion.id, text, proof, "; ".join(evidence) or "none"]


def _diffstat(report: Report) -> list[str]:
    if not (diff := report.diffstat):
        return []
    rows: list[list[object]] = [[file.path, file.added, file.removed] for file in diff.files]
    rows.append([f"All {diff.file_count} files", diff.added, diff.removed])
    return _table("Change (observed)", ["File", "Added", "Removed"], rows)


def _tests(report: Report) -> list[str]:
    rows = [["On the base", report.baseline.summary]] if report.baseline else []
    if tests := report.tests:
        run = tests.evidence
        verdict = "passes" if tests.passes else "does not pass"
        rows.append([f"On {run.commit[:12]}", f"{verdict}: {tests.summary}"])
        rows += [
            ["New, and failing without the change", listed(run.fail_without_change or [])],
            ["New, and passing without it too", listed(run.pass_without_change or [])],
            ["Altered", listed(run.altered)],
        ]
        if run.results:
            rows += [["Cannot be loaded", listed(run.results.unloaded)]]
            rows += [["Removed", listed(run.results.removed)]]
            rows += [["Newly skipped", listed(run.results.newly_skipped)]]
        if run.first_log:
            rows.append(["First, failing log", f"sha256 {run.first_log.sha256}"])
        rows += [
            ["Command", f"{run.command} (exit code {run.exit_code}, {run.seconds:g} s)"],
            *([c.name.title(), f"{c.command} (exit code {c.exit_code})"] for c in run.checks),
            ["Sandbox", _sandbox(run.sandbox)],
            *([f"Service {name}", image] for name, image in run.sandbox.services.items()),
            ["Log", f"sha256 {run.log.sha256}"],
        ]
    return _table("Tests (observed)", ["What", "Result"], [row for row in rows if row[1]])


def _sandbox(facts: SandboxFacts) -> str:
    image = f"{facts.image} {facts.image_digest}" if facts.image else "the host's programs"
    enforced = {
        "read-only root": facts.read_only_root,
        "no capabilities": facts.capabilities_dropped,
        "no new privileges": facts.no_new_privileges,
        f"{facts.pids} pids": facts.pids,
        f"{(facts.memory_bytes or 0) / 1024**3:g} GB": facts.memory_bytes,
        f"{facts.cpus or 0:g} CPUs": facts.cpus,
        "no limit on memory": not facts.memory_bytes,
    }
    limits = ", ".join(name for name, holds in enforced.items() if holds)
    return f"{facts.kind}, {image}; network {facts.network}, user {facts.user}, {limits}"


def _release(report: Report) -> list[str]:
    if not report.release:
        return []
    release = report.release.release
    return [
        "## Release (claimed)",
        f"**{release.decision}.** {_text(release.reason)}",
        f"**Notes.** {_text(release.notes)}",
        f"**Rollback.** {_text(release.rollback)}",
    ]


def _costs(report: Report) -> list[str]:
    priced = report.status.cost is not None and report.status.tokens_counted
    counted = report.status.tokens_counted
    rows = [
        [each.phase, each.seconds, each.runs, each.repairs]
        + [
            count if counted else "not counted"
            for count in (each.usage.spent, each.usage.cache_read)
        ]
        + [each.cost or 0] * priced
        for each in report.phases
    ]
    header = ["Phase", "Seconds", "Agent runs", "Repair turns", "Tokens", "Cache reads"]
    agents = [
        [each.agent, each.model or "not reported", _harness(each.harness)] for each in report.agents
    ]
    return [
        *_table("Time and tokens (observed)", header + ["Cost"] * priced, rows),
        *_table("Agents (observed)", ["Agent", "Model", "Harness"], agents),
    ]


def _harness(harness: Harness | None) -> str:
    if not harness:
        return "not measured"
    weight = (
        f"{harness.prompt_chars:,} characters of prompt, {harness.tool_schema_chars:,} of tools"
    )
    return f"{harness.fingerprint}: {weight}; {listed(harness.finding_codes) or 'no findings'}"
