"""The work that the orchestrator and its peers are given. Agents, git and tests take no time."""

import contextlib
import json
import random
import statistics
import time

from benchmarks.ingest import WORDS
from benchmarks.timing import scratch
from clawline_ingest.publishing import ingest
from clawline_shared.contracts.jobs import Job, Settlement
from tests.orchestrator.world import World
from tests.support.agent.puppet import FAULTLESS
from tests.support.pretend import Pretend

# A standard workflow that is never sent back enters this many phases after its first.
TRANSITIONS = 10
# The words in the request, and in the free text of each agent's output.
USUAL_WORDS = 100
_FREE_TEXT = {"design": "approach", "release": "notes"}


class Work:
    """Stands in for the agent-runner and the test-runner, and times the hand-offs."""

    def __init__(self, stack, words=USUAL_WORDS):
        self.stack, self.settings, self.pretend = stack, stack.settings, Pretend(stack.settings)
        self.chance, self.words = random.Random(words), words
        self.staged_at, self.hand_offs = {}, []

    def text(self):
        return " ".join(["Go", *self.chance.choices(WORDS, k=self.words)])

    @property
    def hand_off_ms(self):
        return 1000 * statistics.median(self.hand_offs)

    def arrive(self, workflow):
        if staged := self.staged_at.pop(workflow, None):
            self.hand_offs.append(time.perf_counter() - staged)

    def leave(self, workflow):
        self.staged_at[workflow] = time.perf_counter()

    def do(self, job):
        workflow = job.scope.workflow
        if job.work.kind == "ingest":
            return ingest(self.settings.layout, job.scope, job.work)
        if job.work.kind == "turn":
            self.arrive(workflow)
            self._stage(job.scope, job.work.assignment.duty)
            self.leave(workflow)
        elif job.work.kind != "close":
            self.staged_at.pop(workflow, None)  # Git or tests come between, so it is no hand-off.
        result = self.pretend.result(job)
        self.pretend.assignments.pop(job.scope, None)
        self.pretend.faults.clear()
        return result

    def do_for_peer(self, text):
        return self.do(Job.model_validate_json(text)).model_dump_json()

    def _stage(self, scope, duty):
        step = FAULTLESS[duty]
        folder = self.settings.layout.worktree(*scope.parts) / ".agent-raw"
        folder.mkdir(parents=True)
        result = step["result"] | {_FREE_TEXT.get(duty, "summary"): self.text()}
        (folder / "result.json").write_text(json.dumps(result))
        if "plan" in step:
            (folder / "tasks.jsonl").write_text(json.dumps(step["plan"][0]))


def jobs_of_a_workflow(words):
    """What the orchestrator sends for one, as `(kind, JSON)`, with `WORKFLOW` for its id."""
    jobs = []
    with scratch() as home, contextlib.closing(World(home)) as world:
        work = Work(world, words)
        workflow = world.submit(request=work.text())
        while job := world.work_until(lambda job: True):
            jobs.append((job.work.kind, job.model_dump_json().replace(workflow, "WORKFLOW")))
            world.engine.settle(Settlement(job=job.id, holder="one", result=work.do(job)))
    return jobs
