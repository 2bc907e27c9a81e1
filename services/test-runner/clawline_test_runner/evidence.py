"""Runs a repository's tests on an exact commit, and records what happened."""

import asyncio
import json
import time
from collections.abc import Sequence

from clawline_shared.blobs import Blobs
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.core import Blob
from clawline_shared.contracts.evidence import Check, Project, TestEvidence, bounded, label
from clawline_shared.contracts.jobs import Suite, Test
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import REPO
from clawline_shared.mirror import ABSENT, Difference, as_text
from clawline_shared.path_kinds import is_test
from clawline_shared.settings import Settings
from clawline_shared.text import one_line
from clawline_test_runner import junit
from clawline_test_runner.bench import Bench
from clawline_test_runner.junit import Cases
from clawline_test_runner.printed_results import ran_nothing
from clawline_test_runner.reports import Reports
from clawline_test_runner.sandbox import REPO_INSIDE, Finished, Mount
from clawline_test_runner.workbench import SetupError, Workbench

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
            evidence = await self._record(work, error.finished, None, None, started)
            return evidence.but(setup_failed=True)

        started = time.monotonic()
        finished, cases = await self._run(bench, work.commit)
        if work.base is None:
            _check_baseline_ran(finished, bench.project)
            evidence = await self._record(work, finished, cases, cases, started)
            checks = await self._checks(bench, work.commit)
            for check in checks:
                if check.exit_code in _COMMAND_NOT_RUNNABLE:
                    raise _cannot_run(check.name, check.command, check.last_words)
            return evidence.but(checks=checks)

        baseline = self._cases(work.base.cases)
        evidence = await self._record(work, finished, cases, baseline, started)
        if cases and evidence.results and evidence.results.new_failures and not finished.timed_out:
            first_cases, started = cases, time.monotonic()
            finished, cases = await self._run(bench, work.commit)
            flaky = [
                name
                for name, status in (cases or {}).items()
                if (first_cases.get(name), status) == ("failed", "passed")
            ]
            second = await self._record(work, finished, cases, baseline, started)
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
        altered = []
        for suite in filter(None, [work.base, work.acceptance]):
            altered += await self._altered(bench, suite, work.commit, cases)
        removed = await asyncio.to_thread(self._removed, work, cases or {})
        results = evidence.results and evidence.results.but(removed=bounded(removed))
        return evidence.but(results=results, altered=bounded(sorted(set(altered))))

    def _removed(self, work: Test, cases: Cases) -> list[str]:
        removed = []
        for suite in filter(None, [work.base, work.acceptance]):
            removed += junit.missing(self._cases(suite.cases) or {}, cases)
        for before in filter(None, map(self._cases, work.failed_runs)):
            removed += [name for name in junit.missing(before, cases) if before[name] == "failed"]
        return sorted(set(removed))

    async def _altered(
        self, bench: Bench, suite: Suite, commit: str, cases: Cases | None
    ) -> list[str]:
        """Run an earlier commit's version of the tests against the candidate's code."""
        # A new conftest.py can bend the tests around it without touching them.
        changed = [
            change
            for change in await _test_changes(bench, commit, suite.commit)
            if change.mode != ABSENT or change.path.rpartition("/")[2] == "conftest.py"
        ]
        files = [label(as_text(change.path), change.old_blob) for change in changed]
        if not changed or cases is None or (before := self._cases(suite.cases)) is None:
            return files
        found: set[str] | None = None
        for _ in range(2):  # A flaky failure is no reason to ask a person.
            _, restored = await self._run(bench, commit, changed)
            if restored is None:
                return files
            failing = set(await asyncio.to_thread(junit.altered, before, restored, cases))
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
        changes = await _test_changes(bench, work.base.commit, work.commit)
        tests = [change for change in changes if change.mode != ABSENT]
        if tests and (new or work.named):
            on_base = (await self._run(bench, work.base.commit, tests))[1] or {}
        named = await asyncio.to_thread(junit.look_up, work.named, on_base)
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
        self, bench: Bench, commit: str, overlay: Sequence[Difference] = ()
    ) -> tuple[Finished, Cases | None]:
        async with self._workbench.export(bench, commit, overlay) as folder:
            reports = Reports(folder, bench.project)
            for_reports = await asyncio.to_thread(reports.prepare)
            finished = await bench.run(
                bench.build_script + bench.in_directory(reports.command),
                [Mount(folder / REPO, REPO_INSIDE, writable=True), for_reports],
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
                log=await self._log(finished),
                last_words=_last_words(finished),
            )
            checks.append(
                check.but(last_words="It ran past its deadline.") if finished.timed_out else check
            )
        return checks

    async def _log(self, finished: Finished) -> Blob:
        return await asyncio.to_thread(lambda: self._blobs.put(finished.masked.encode()))

    async def _record(
        self,
        work: Test,
        finished: Finished,
        cases: Cases | None,
        baseline: Cases | None,
        started: float,
    ) -> TestEvidence:
        seconds, results = round(time.monotonic() - started, 2), None
        if cases is not None:
            stored = await asyncio.to_thread(self._blobs.put, json.dumps(cases).encode())
            results = await asyncio.to_thread(junit.compare, cases, baseline, stored, work.named)
        return TestEvidence(
            commit=work.commit,
            setup_commit=work.environment.setup_commit,
            command=work.environment.project.test,
            sandbox=finished.facts,
            exit_code=finished.exit_code,
            timed_out=finished.timed_out,
            seconds=seconds,
            log=await self._log(finished),
            last_words=_last_words(finished),
            results=results,
            ran_nothing=ran_nothing(finished.text),
        )


async def _test_changes(bench: Bench, old: str, new: str) -> list[Difference]:
    changes = await bench.mirror.differences(old, new)
    return [change for change in changes if is_test(change.path) and change.old != change.new]


def _last_words(finished: Finished) -> str:
    return one_line(finished.masked[-400:], 400) if finished.exit_code else ""


def _check_baseline_ran(finished: Finished, project: Project) -> None:
    if finished.timed_out:
        raise ClawlineError(
            "BASELINE_TIMED_OUT",
            "The tests ran past their deadline. Raise `test_seconds` in the repository's settings, "
            f"or CLAWLINE_TEST_SECONDS. Their last words: {_last_words(finished)}",
        )
    if finished.exit_code in _COMMAND_NOT_RUNNABLE:
        raise _cannot_run("test", project.test, _last_words(finished))


def _cannot_run(key: str, command: str, words: str) -> ClawlineError:
    return ClawlineError(
        "BASELINE_CANNOT_RUN",
        f"`{command}` cannot run in the sandbox: {words.rstrip('.')}. Check `{key}`, `setup` and "
        "`image` in clawline.toml or the repository's settings.",
    )
