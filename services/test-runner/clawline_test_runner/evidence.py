"""Runs a repository's tests on an exact commit, and records what happened."""

import asyncio
import json
import os
import re
import time

from clawline_shared.blobs import Blobs
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Blob
from clawline_shared.contracts.evidence import Check, Project, TestEvidence, bounded, label
from clawline_shared.contracts.jobs import Suite, Test
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import REPO
from clawline_shared.path_kinds import is_test
from clawline_shared.redaction import mask_secrets
from clawline_shared.settings import Settings
from clawline_test_runner import junit
from clawline_test_runner.junit import Cases
from clawline_test_runner.reports import Reports
from clawline_test_runner.sandbox import REPO_INSIDE, Finished, Mount
from clawline_test_runner.workbench import Bench, SetupError, Workbench, last_words

_RAN_NOTHING = re.compile(
    r"^(Ran 0 tests|=* ?no tests ran|No tests? (files? )?found|[#ℹ] tests 0$| *0 passing"
    r"|\[INFO\] No tests to run)",
    re.M,
)
# The summaries of unittest, pytest, Jest and Vitest, and Node's runner.
_SKIPPED_ALL = re.compile(
    r"^(Ran (\d+) tests? in \S+\s+OK \(skipped=\2\)"
    r"|=* ?\d+ skipped(, \d+ (deselected|warnings?))* in "
    r"| *Tests:? +\d+ skipped(, \d+ total| \()|[#ℹ] pass 0$)",
    re.M,
)
_COMMAND_NOT_RUNNABLE = (126, 127)


class Tester:
    def __init__(self, settings: Settings, workbench: Workbench) -> None:
        self._workbench = workbench
        self._blobs = Blobs(settings.layout.blobs)

    async def test(self, lease: Lease, work: Test) -> TestEvidence:
        started = time.monotonic()
        try:
            bench = await self._workbench.bench(lease.job.repository, work.environment)
        except SetupError as error:
            if work.environment.setup_commit == (work.base or work).commit:
                raise
            # The agent's own dependency files broke it, so the agent gets the log.
            return self._record(work, error.finished, None, None, started).but(setup_failed=True)

        started = time.monotonic()
        finished, cases = await self._run(bench, work.commit)
        if work.base is None:
            _check_baseline_ran(finished, bench.project)
            evidence = self._record(work, finished, cases, cases, started)
            checks = await self._checks(bench, work.commit)
            for check in checks:
                if check.exit_code in _COMMAND_NOT_RUNNABLE:
                    raise _cannot_run(check.name, check.command, check.last_words)
            return evidence.but(checks=checks)

        baseline = self._cases(work.base.cases)
        evidence = self._record(work, finished, cases, baseline, started)
        if cases and evidence.results and evidence.results.new_failures and not finished.timed_out:
            first_cases, started = cases, time.monotonic()
            finished, cases = await self._run(bench, work.commit)
            flaky = [
                name
                for name, status in (cases or {}).items()
                if (first_cases.get(name), status) == ("failed", "passed")
            ]
            second = self._record(work, finished, cases, baseline, started)
            # A second try can only clear a failure by passing that very test.
            cleared = set(evidence.results.new_failures) <= set(bounded(flaky))
            evidence = (second if cleared else evidence).but(
                flaky=bounded(flaky), first_log=evidence.log if flaky else None
            )

        results = evidence.results
        if evidence.timed_out or (results.new_failures if results else evidence.exit_code):
            return evidence
        evidence = evidence.but(checks=await self._checks(bench, work.commit))
        evidence = await self._with_weakening(bench, work, evidence, cases)
        if work.try_on_base and cases:
            evidence = await self._with_trial_on_base(bench, work, evidence, cases)
        return evidence

    async def _with_weakening(
        self, bench: Bench, work: Test, evidence: TestEvidence, cases: Cases | None
    ) -> TestEvidence:
        """Add the tests that were removed or altered on the way to this passing run."""
        altered, removed = [], []
        for suite in filter(None, [work.base, work.acceptance]):
            altered += await self._altered(bench, suite, work.commit, cases)
            removed += junit.missing(self._cases(suite.cases) or {}, cases or {})
        for before in filter(None, map(self._cases, work.failed_runs)):
            removed += [n for n in junit.missing(before, cases or {}) if before[n] == "failed"]
        results = evidence.results and evidence.results.but(removed=bounded(sorted(set(removed))))
        return evidence.but(results=results, altered=bounded(sorted(set(altered))))

    async def _altered(
        self, bench: Bench, suite: Suite, commit: str, cases: Cases | None
    ) -> list[str]:
        """Run an earlier commit's version of the tests against the candidate's code."""
        old, new = [await _test_files(bench, each) for each in (suite.commit, commit)]
        # A new conftest.py can bend the tests around it without touching them.
        suspects = [*old, *(path for path in new if path.rpartition("/")[2] == "conftest.py")]
        changed = sorted({path for path in suspects if old.get(path) != new.get(path)})
        files = [label(path, new.get(path)) for path in changed]
        before = self._cases(suite.cases)
        if not changed or before is None or cases is None:
            return files
        found: set[str] | None = None
        for _ in range(2):  # A flaky failure is no reason to ask a person.
            _, restored = await self._run(bench, commit, (suite.commit, changed))
            if restored is None:
                return files
            failing = set(junit.altered(before, restored, cases))
            if not (found := failing if found is None else found & failing):
                break
        return list(found or ())

    async def _with_trial_on_base(
        self, bench: Bench, work: Test, evidence: TestEvidence, cases: Cases
    ) -> TestEvidence:
        """Run the candidate's tests against the base's code."""
        assert work.base
        on_base = self._cases(work.base.cases) or {}
        new = [name for name in junit.added(cases, on_base) if cases[name] == "passed"]
        files = [await _test_files(bench, each) for each in (work.base.commit, work.commit)]
        tests = [path for path, _ in files[1].items() - files[0].items()]
        if tests and (new or work.named):
            on_base = (await self._run(bench, work.base.commit, (work.commit, tests)))[1] or {}
        named = junit.look_up(work.named, on_base)
        evidence = evidence.but(
            named_pass_without_change=[name for name in named if named[name] == "passed"]
        )
        if new and not tests:
            return evidence  # They sit in the code's own files, and cannot be taken apart from it.
        return evidence.but(
            fail_without_change=bounded([name for name in new if on_base.get(name) != "passed"]),
            pass_without_change=bounded([name for name in new if on_base.get(name) == "passed"]),
        )

    def _cases(self, stored: Blob | None) -> Cases | None:
        return json.loads(self._blobs.read(stored)) if stored else None

    async def _run(
        self, bench: Bench, commit: str, overlay: tuple[str, list[str]] | None = None
    ) -> tuple[Finished, Cases | None]:
        """`overlay` names files to take from another commit. One that it lacks is deleted."""
        async with self._workbench.export(bench, commit) as folder:
            if overlay:
                await bench.mirror.on_folder(
                    folder / REPO,
                    folder / "index",
                    *("--literal-pathspecs", "restore", f"--source={overlay[0]}"),
                    *("--pathspec-from-file=-", "--pathspec-file-nul"),
                    stdin=os.fsencode("\0".join(overlay[1])),
                )
            reports = Reports(folder, bench.project)
            finished = await bench.run(
                bench.build_script + bench.in_directory(reports.command),
                [Mount(folder / REPO, REPO_INSIDE, writable=True), reports.prepare()],
                bench.seconds,
                variables=reports.variables,
                services=True,
            )
            return finished, await asyncio.to_thread(reports.read)

    async def _checks(self, bench: Bench, commit: str) -> list[Check]:
        """Each in an export of its own, so that a linter never sees what the tests left."""
        checks = []
        for name, command in bench.project.checks.items():
            async with self._workbench.export(bench, commit) as folder:
                script = bench.build_script + bench.in_directory(command)
                mounts = [Mount(folder / REPO, REPO_INSIDE, writable=True)]
                finished = await bench.run(script, mounts, bench.seconds)
            check = Check(
                name=name,
                command=command,
                exit_code=finished.exit_code,
                log=self._log(finished),
                last_words=last_words(finished) if finished.exit_code else "",
            )
            checks.append(
                check.but(last_words="It ran past its deadline.") if finished.timed_out else check
            )
        return checks

    def _log(self, finished: Finished) -> Blob:
        return self._blobs.put(mask_secrets(finished.text).encode())

    def _record(
        self,
        work: Test,
        finished: Finished,
        cases: Cases | None,
        baseline: Cases | None,
        started: float,
    ) -> TestEvidence:
        results = None
        if cases is not None:
            stored = self._blobs.put(json.dumps(cases).encode())
            results = junit.compare(cases, baseline, stored, work.named)
        return TestEvidence(
            commit=work.commit,
            setup_commit=work.environment.setup_commit,
            command=work.environment.project.test,
            sandbox=finished.facts,
            exit_code=finished.exit_code,
            timed_out=finished.timed_out,
            seconds=round(time.monotonic() - started, 2),
            log=self._log(finished),
            last_words=last_words(finished) if finished.exit_code else "",
            results=results,
            ran_nothing=any(each.search(finished.text) for each in (_RAN_NOTHING, _SKIPPED_ALL)),
        )


async def _test_files(bench: Bench, commit: str) -> dict[str, str]:
    entries = await bench.mirror.entries(commit)
    return {entry.path: entry.object for entry in entries if is_test(entry.path)}


def _check_baseline_ran(finished: Finished, project: Project) -> None:
    if finished.timed_out:
        raise ClawlineError(
            "BASELINE_TIMED_OUT",
            "The tests ran past their deadline. Raise `test_seconds` in the repository's settings, "
            f"or CLAWLINE_TEST_SECONDS. Their last words: {last_words(finished)}",
        )
    if finished.exit_code in _COMMAND_NOT_RUNNABLE:
        raise _cannot_run("test", project.test, last_words(finished))


def _cannot_run(key: str, command: str, words: str) -> ClawlineError:
    return ClawlineError(
        "BASELINE_CANNOT_RUN",
        f"`{command}` cannot run in the sandbox: {words} Check `{key}`, `setup` and `image` "
        "in clawline.toml or the repository's settings.",
    )
