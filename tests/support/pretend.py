"""Make-believe workers: the result of any job, with no git, agent or sandbox."""

import hashlib
import itertools
import json

from clawline_shared.blobs import Blobs, reference
from clawline_shared.contracts import jobs
from clawline_shared.contracts.evidence import (
    Author,
    Comparison,
    DiffFacts,
    Project,
    SandboxFacts,
)
from clawline_shared.contracts.evidence import TestEvidence as Evidence
from clawline_shared.contracts.outputs import CONTRACTS
from tests.support.agent.puppet import FAULTLESS

BASE = "0" * 40
SANDBOX = SandboxFacts(
    kind="SANDBOXED_BWRAP",
    network="none",
    user="1",
    read_only_root=True,
    capabilities_dropped=True,
    no_new_privileges=True,
)
BLOCKER = {"severity": "blocker", "file": "calc.py", "problem": "Wrong."}

# What a worker may do instead of the right thing.
FAULTS = {
    "pin": [],
    "turn": [
        "idle",
        "secret",
        "touches code",
        "asks",
        "spends",
        *(e for e in jobs.Ending if e != "FINISHED"),
    ],
    "ingest": ["invalid", "objects", "faults a test"],
    "merge": ["conflict", "dependencies", "steers tests"],
    "test": ["fails", "fails", "ran nothing", "removed", "unproven", "lies in exit code"],
}
OBJECTIONS = {
    "requirements": {"open_questions": ["Which?"]},
    "design": {"requirement_problems": ["Impossible."]},
    "review": {"findings": [BLOCKER]},
    "testing": {"coverage": []},
    "triage": {"target": "UNKNOWN"},
    "release": {"decision": "NO_GO"},
}


class Pretend:
    def __init__(self, settings):
        self.blobs = Blobs(settings.layout.blobs)
        self.count = itertools.count(1)
        self.assignments = {}
        # The truth, kept apart from the orchestrator's records.
        self.passing, self.approved, self.delivered = set(), set(), []
        self.faults = {}

    def _commit(self):
        return hashlib.sha1(str(next(self.count)).encode()).hexdigest()

    def result(self, job, fault=None):
        result = self._result(job, fault)
        if commit := getattr(result, "commit", None):
            self.faults[job.work.kind, commit] = fault
        return result

    def _result(self, job, fault):
        match job.work:
            case jobs.Pin():
                project = Project(test="test", setup="set-up")
                return jobs.Pinned(commit=BASE, project=project, author=Author(name="a", email="a"))
            case jobs.Turn():
                return self._turn(job, fault)
            case jobs.Ingest():
                return self._ingest(job, fault)
            case jobs.Merge():
                return self._merge(job, fault)
            case jobs.Test():
                return self._test(job.work, fault)
            case jobs.Cite():
                return jobs.Cited(commit=job.work.commit, found=[])
            case jobs.Deliver():
                self.delivered.append((job.scope.workflow, job.work.commit))
        return jobs.Done()

    def _turn(self, job, fault):
        assignment = self.assignments[job.scope] = job.work.assignment
        writes = CONTRACTS[assignment.duty].writes and fault != "idle"
        facts = DiffFacts(
            file_count=1,
            only_tests=assignment.duty == "testing" and fault != "touches code",
            secrets=["keys.py:1"] * (fault == "secret"),
        )
        return jobs.TurnEnded(
            ending=fault if isinstance(fault, jobs.Ending) else "FINISHED",
            commit=self._commit() if writes else None,
            facts=facts if writes else DiffFacts(),
            asked=fault == "asks",
        )

    def _ingest(self, job, fault):
        duty, assignment = job.work.duty, self.assignments[job.scope]
        if fault == "invalid":
            rejection = jobs.Rejection(path="result.json", code="SCHEMA_INVALID", errors=["No."])
            return jobs.Ingested(rejections=[rejection])
        objection = OBJECTIONS.get(duty, {}) if fault == "objects" else {}
        if (duty, fault) == ("review", "faults a test"):
            objection = {"findings": [BLOCKER | {"file": "tests/test_calc.py"}]}
        files = {"result.json": json.dumps(FAULTLESS[duty]["result"] | objection)}
        if job.work.asked:
            files = {"question.json": '{"question": "Which?"}'}
        elif duty == "design":
            (task,) = FAULTLESS[duty]["plan"]
            files["tasks.jsonl"] = "\n".join(json.dumps(task | {"id": n}) for n in ("T1", "T2"))
        elif duty == "review" and not objection:
            self.approved.add((assignment.since, assignment.commit))
        put = self.blobs.put
        return jobs.Ingested(artifacts={name: put(text.encode()) for name, text in files.items()})

    def _merge(self, job, fault):
        # As in git, a commit that was made on the candidate itself cannot conflict with it.
        started_on = {each.commit for each in self.assignments.values()}
        if fault == "conflict" and job.work.onto not in started_on:
            return jobs.Merged(commit=None)
        facts = DiffFacts(
            file_count=1,
            dependencies=["requirements.txt"] * (fault == "dependencies"),
            test_setup=["pytest.ini"] * (fault == "steers tests"),
        )
        return jobs.Merged(commit=self._commit(), facts=facts)

    def _test(self, work, fault):
        failures = ["a::b"] * (fault == "fails")
        results = Comparison(
            cases=reference(b""),
            passed=int(fault != "ran nothing"),
            failed=len(failures),
            skipped=0,
            new_failures=failures,
            removed=["a::c"] * (fault == "removed"),
            named=dict.fromkeys(work.named, "missing" if fault == "unproven" else "passed"),
        )
        if fault not in ("fails", "ran nothing", "lies in exit code"):
            self.passing.add(work.commit)
        return Evidence(
            commit=work.commit,
            setup_commit=work.environment.setup_commit,
            command="test",
            sandbox=SANDBOX,
            exit_code=int(fault in ("fails", "lies in exit code")),
            seconds=1,
            log=reference(b""),
            results=results,
        )
