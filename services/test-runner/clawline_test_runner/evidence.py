"""Runs a repository's tests on an exact commit, and records what happened."""

import asyncio
import contextlib
import json
import os
import re
import time
from pathlib import Path

from clawline_shared.blobs import Blobs
from clawline_shared.bus.worker import Lease
from clawline_shared.contracts.evidence import Project, TestEvidence, bounded
from clawline_shared.contracts.jobs import Test
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted
from clawline_shared.layout import REPO
from clawline_shared.path_kinds import is_test
from clawline_shared.redaction import mask_secrets
from clawline_shared.settings import Settings
from clawline_test_runner import junit
from clawline_test_runner.junit import Cases
from clawline_test_runner.sandbox import REPO_INSIDE, Finished, Mount
from clawline_test_runner.workbench import Bench, SetupError, Workbench, last_words

_REPORT_LIMIT = 256 * 1024 * 1024
_REPORTS_INSIDE = "/clawline/reports"
_VARIABLES = {
    "CLAWLINE_JUNIT": f"{_REPORTS_INSIDE}/junit.xml",
    "PYTEST_ADDOPTS": f"--junitxml={_REPORTS_INSIDE}/junit.xml -p no:cacheprovider "
    "--continue-on-collection-errors --maxfail=0",
}
_RAN_NOTHING = re.compile(
    r"^(Ran 0 tests|=* ?no tests ran|No tests? (files? )?found|[#ℹ] tests 0$| *0 passing)", re.M
)
_COMMAND_NOT_RUNNABLE = (126, 127)


class Tester:
    def __init__(self, settings: Settings, workbench: Workbench) -> None:
        self._seconds = settings.test_seconds
        self._workbench = workbench
        self._blobs = Blobs(settings.layout.blobs)

    async def test(self, lease: Lease, work: Test) -> TestEvidence:
        started = time.monotonic()
        try:
            bench = await self._workbench.bench(lease.job.repository, work.environment)
        except SetupError as error:
            if work.environment.setup_commit == (work.base or work.commit):
                raise
            # The agent's own dependency files broke it, so the agent gets the log.
            return self._record(work, error.finished, None, None, started).but(setup_failed=True)

        started, project = time.monotonic(), work.environment.project
        finished, cases = await self._run(bench, project, work.commit)
        if work.base is None:
            _check_baseline_ran(finished, project)
            return self._record(work, finished, cases, cases, started)

        baseline = json.loads(self._blobs.read(work.baseline)) if work.baseline else None
        evidence = self._record(work, finished, cases, baseline, started)
        if cases and evidence.results and evidence.results.new_failures and not finished.timed_out:
            first_log, first_cases, started = evidence.log, cases, time.monotonic()
            finished, cases = await self._run(bench, project, work.commit)
            flaky = [
                name
                for name, status in (cases or {}).items()
                if (first_cases.get(name), status) == ("failed", "passed")
            ]
            second = self._record(work, finished, cases, baseline, started)
            # A second try can only clear a failure by passing that very test.
            cleared = set(evidence.results.new_failures) <= set(bounded(flaky))
            evidence = (second if cleared else evidence).but(flaky=bounded(flaky))
            evidence = evidence.but(first_log=first_log if flaky else None)

        if work.try_on_base and cases and evidence.results and not evidence.results.new_failures:
            new = [name for name in junit.added(cases, baseline or {}) if cases[name] == "passed"]
            evidence = evidence.but(fail_without_change=await self._fail_on_base(bench, work, new))
        return evidence

    async def _fail_on_base(self, bench: Bench, work: Test, new: list[str]) -> list[str] | None:
        """Run the candidate's tests against the base's code."""
        if not (new and work.base):
            return []
        unchanged = set(await bench.mirror.entries(work.base))
        entries = set(await bench.mirror.entries(work.commit)) - unchanged
        if not (tests := [entry.path for entry in entries if is_test(entry.path)]):
            return None  # They sit in the code's own files, and cannot be taken apart from it.
        _, cases = await self._run(bench, work.environment.project, work.base, (work.commit, tests))
        return bounded([name for name in new if (cases or {}).get(name) != "passed"])

    async def _run(
        self,
        bench: Bench,
        project: Project,
        commit: str,
        overlay: tuple[str, list[str]] | None = None,
    ) -> tuple[Finished, Cases | None]:
        async with self._workbench.export(bench.mirror, commit) as folder:
            if overlay:
                await bench.mirror.on_folder(
                    folder / REPO,
                    folder / "index",
                    *("--literal-pathspecs", "restore", f"--source={overlay[0]}"),
                    *("--pathspec-from-file=-", "--pathspec-file-nul"),
                    stdin=os.fsencode("\0".join(overlay[1])),
                )
            (folder / "reports").mkdir()
            # A report that came with the commit is not this run's.
            for path in _report_paths(folder, project):
                if path.resolve() == path:
                    path.unlink()
            mounts = [
                Mount(folder / REPO, REPO_INSIDE, writable=True),
                Mount(folder / "reports", _REPORTS_INSIDE, writable=True),
            ]
            finished = await bench.run(project.test, mounts, self._seconds, variables=_VARIABLES)
            return finished, await asyncio.to_thread(_read_reports, folder, project)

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
            log=self._blobs.put(mask_secrets(finished.text).encode()),
            last_words=last_words(finished) if finished.exit_code else "",
            results=results,
            ran_nothing=bool(_RAN_NOTHING.search(finished.text)),
        )


def _check_baseline_ran(finished: Finished, project: Project) -> None:
    if finished.timed_out:
        raise ClawlineError(
            "BASELINE_TIMED_OUT", "The tests ran past their deadline. Raise CLAWLINE_TEST_SECONDS."
        )
    if finished.exit_code in _COMMAND_NOT_RUNNABLE:
        raise ClawlineError(
            "BASELINE_CANNOT_RUN",
            f"`{project.test}` cannot run in the sandbox: {last_words(finished)} "
            "Resume with --test-command, or commit a corrected clawline.toml and resume.",
        )


def _report_paths(folder: Path, project: Project) -> list[Path]:
    own = sorted((folder / REPO).glob(project.junit)) if project.junit else []
    return [path for path in own if not path.is_dir()] or sorted((folder / "reports").glob("*.xml"))


def _read_reports(folder: Path, project: Project) -> Cases | None:
    with contextlib.suppress(ClawlineError):
        names = [str(path.relative_to(folder)) for path in _report_paths(folder, project)]
        return junit.read_cases([read_untrusted(folder, name, _REPORT_LIMIT) for name in names])
    return None
