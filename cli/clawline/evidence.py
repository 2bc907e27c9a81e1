"""What `show` prints of a workflow, topic by topic."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from clawline.client import Client
from clawline.terminal import tell
from clawline_shared.blobs import Blobs
from clawline_shared.bus import subjects
from clawline_shared.bus.replay import Replay
from clawline_shared.contracts.commands import About, Snapshot, Topic
from clawline_shared.contracts.conversations import Message, session_of_run
from clawline_shared.contracts.core import Record
from clawline_shared.contracts.evidence import TestEvidence
from clawline_shared.contracts.jobs import Changes
from clawline_shared.contracts.outputs import PLAN, RESULT, Design, Duty, PlannedTask, Requirements
from clawline_shared.contracts.report import Report
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import Layout
from clawline_shared.redaction import mask_secrets

Reply = TypeVar("Reply", bound=Record)


@dataclass(frozen=True)
class Shown:
    text: str
    data: object
    # A diff's own bytes, for a program to read.
    exact: bytes | None = None


@dataclass(frozen=True)
class Evidence:
    client: Client
    layout: Layout
    workflow: str

    async def of(self, topic: Topic) -> Shown:
        topics: dict[Topic, Callable[[], Awaitable[Shown]]] = {
            "diff": self._diff,
            "requirements": self._requirements,
            "design": self._design,
            "findings": self._findings,
            "log": self._log,
            "transcript": self._transcript,
        }
        return await topics[topic]()

    async def _ask(self, name: str, reply: type[Reply]) -> Reply:
        return await self.client.ask(name, About(workflow=self.workflow), reply)

    def _none(self, what: str) -> ClawlineError:
        return ClawlineError("NO_EVIDENCE", f"{self.workflow} has no {what} so far.")

    async def _written(self, duty: Duty) -> dict[str, Any]:
        for task in reversed((await self._ask("snapshot", Snapshot)).tasks):
            if task["work"].get("duty") == duty and RESULT in task["outputs"]:
                return dict(task["outputs"])
        raise self._none(duty)

    async def _diff(self) -> Shown:
        changes = await self._ask("changes", Changes)
        tell_left_out(changes.left_out)
        diff = Blobs(self.layout.blobs).read(changes.diff)
        text = diff.decode(errors="replace")
        return Shown(text, {"diff": text, "left_out": changes.left_out}, diff)

    async def _requirements(self) -> Shown:
        written = Requirements.model_validate((await self._written(Duty.REQUIREMENTS))[RESULT])
        criteria = [
            f"{result.criterion.id} ({'required' if result.criterion.required else 'optional'}, "
            f"by {result.criterion.verify}, {result.proof}): {result.criterion.text}"
            + "".join(f"\n  {line}" for line in result.test_lines)
            for result in (await self._ask("report", Report)).criteria
        ]
        lists = {
            "Criteria": criteria,
            "Out of scope": written.out_of_scope,
            "Assumptions": written.assumptions,
            "Open questions": written.open_questions,
        }
        return Shown(_with_lists(written.summary, lists), written.model_dump())

    async def _design(self) -> Shown:
        outputs = await self._written(Duty.DESIGN)
        design = Design.model_validate(outputs[RESULT])
        tasks = [
            f"{task.id} {task.title} (for {', '.join(task.criteria) or 'the design'}"
            + "".join(f", after {name}" for name in task.depends_on)
            + f")\n{task.instructions}"
            for task in map(PlannedTask.model_validate, outputs[PLAN])
        ]
        lists = {
            "Interfaces": design.interfaces,
            "Tasks": tasks,
            "Risks": design.risks,
            "Test strategy": [design.test_strategy],
            "Problems with the requirements": design.requirement_problems,
        }
        return Shown(
            _with_lists(design.approach, lists), {**outputs[RESULT], "tasks": outputs[PLAN]}
        )

    async def _findings(self) -> Shown:
        report = await self._ask("report", Report)
        if not report.reviews:
            raise self._none("review")
        reviews = [
            f"{each.phase} of {each.commit[:8]}, {'approved' if each.approved else 'sent back'}: "
            + each.claim.summary
            for each in report.reviews
        ]
        findings = [
            f"{each.finding.severity}, {each.finding.place} ({each.fate})\n{each.finding.problem}"
            for each in report.findings
        ]
        text = _with_lists("", {"Reviews": reviews, "Findings": findings or ["none"]})
        return Shown(text, report.model_dump(mode="json", include={"reviews", "findings"}))

    async def _log(self) -> Shown:
        """Of the latest test run, and of its checks."""
        results = [task["result"] or {} for task in (await self._ask("snapshot", Snapshot)).tasks]
        if not (runs := [each for each in results if each.get("kind") == "test"]):
            raise self._none("test run")
        run, blobs = TestEvidence.model_validate(runs[-1]), Blobs(self.layout.blobs)
        if not blobs.path(run.log).exists():
            raise ClawlineError(
                "NO_EVIDENCE", "That log is gone. Logs are kept for CLAWLINE_KEEP_DAYS."
            )
        steps = [("set-up" if run.setup_failed else run.command, run.exit_code, run.log)]
        steps += [(check.command, check.exit_code, check.log) for check in run.checks]
        logs = [
            {"command": command, "exit_code": code, "log": blobs.read(log).decode(errors="replace")}
            for command, code, log in steps
        ]
        parts = ["$ {command}\n{log}\n[exit code {exit_code}]".format(**each) for each in logs]
        text = "\n\n".join([f"On {run.commit[:12]}:", *parts])
        return Shown(text, {"commit": run.commit, "logs": logs})

    async def _transcript(self) -> Shown:
        """Each run's briefs, and what its agent said or its program printed."""
        records = await self._ask("snapshot", Snapshot)
        tasks = {task["id"]: task for task in records.tasks}
        runs, parts = [], []
        for run in (run for run in records.runs if run["session"]):
            agent, title = run["session"].split(":")[1], tasks[run["task"]]["title"]
            entries = await self._said(records.workflow["id"], run, agent)
            runs.append({"run": run["id"], "agent": agent, "title": title, "entries": entries})
            parts.append(f"=== {run['id']} {agent}: {title} [{run['code'] or 'running'}]")
            parts += [f"--- {entry['from']}\n{entry['text'].rstrip()}" for entry in entries]
        if not runs:
            raise self._none("agent's run")
        return Shown("\n\n".join(parts), runs)

    async def _said(self, workflow: str, run: dict[str, Any], agent: str) -> list[dict[str, str]]:
        """A brief is whole on the node that ran it. The stream has only a line in its place."""
        folder, entries, turn = self.layout.artifacts(workflow, run["task"], run["id"]), [], 0
        replay = Replay(self.client.bus, subjects.CONVERSATION_STREAM)
        session = session_of_run(workflow, run["id"])
        subject = subjects.conversation(agent, session, "message")
        first = await replay.last(subjects.conversation(agent, session, "opened"))
        last = await replay.last(subject)
        for stored in (
            await replay.between(subject, first.sequence, last.sequence) if first and last else ()
        ):
            message = Message.model_validate_json(stored.data)
            own = {"host" if message.role == "user" else agent: message.text}
            if message.kind in ("task", "repair"):
                turn += 1
                files = {"host": folder / f"brief-{turn}.md", agent: folder / f"output-{turn}.log"}
                own |= {
                    who: mask_secrets(f.read_text("utf-8"))
                    for who, f in files.items()
                    if f.exists()
                }
            entries += [{"from": who, "text": text} for who, text in own.items() if text.strip()]
        return entries


def tell_left_out(commit_subjects: list[str]) -> None:
    for subject in commit_subjects:
        tell(f'"{subject}" is left out, since it conflicts with the rest.')


def _with_lists(opening: str, lists: dict[str, list[str]]) -> str:
    blocks = [
        "\n".join([f"{title}:", *("- " + item.replace("\n", "\n  ") for item in items)])
        for title, items in lists.items()
        if items
    ]
    return "\n\n".join(filter(None, [opening, *blocks]))
