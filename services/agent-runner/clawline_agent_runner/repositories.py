"""The home node's jobs: pin the base, merge, check citations, deliver. Each is safe to repeat."""

import asyncio
import contextlib
from collections import defaultdict
from pathlib import Path

from clawline_agent_runner import branches, history
from clawline_agent_runner.diffs import diff_facts
from clawline_agent_runner.fetching import fetch, fetch_submodules, nearest_tag
from clawline_agent_runner.project import read_project, with_inferred_setup
from clawline_shared.blobs import Blobs
from clawline_shared.bus.worker import Lease
from clawline_shared.checkout import Checkout, open_checkout
from clawline_shared.contracts.evidence import Author
from clawline_shared.contracts.jobs import (
    Changes,
    Cite,
    Cited,
    CommitCheck,
    CommitFaults,
    Deliver,
    Delivered,
    Export,
    Exported,
    Job,
    Merge,
    Merged,
    Pin,
    Pinned,
    WorkSoFar,
)
from clawline_shared.errors import ClawlineError
from clawline_shared.git import GitError
from clawline_shared.layout import REPO
from clawline_shared.mirror import Mirror
from clawline_shared.registry import registration_of
from clawline_shared.settings import Settings

_NO_IDENTITY = {"name": "Clawline", "email": "clawline@localhost"}
_UNVERIFIED = "[unverified] "


def ref_of(job: Job) -> str:
    """Every commit that a job makes gets a ref, so that no work is lost with its folder."""
    return f"refs/clawline/{job.scope.workflow}/{job.id.removeprefix(job.scope.workflow + '-')}"


class Repositories:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._layout = settings.layout
        self._fetching: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def pin(self, lease: Lease, work: Pin) -> Pinned:
        checkout, ref = await open_checkout(Path(work.path)), ref_of(lease.job)
        outside = registration_of(self._settings, checkout.path, work.folder)
        author, tip, start = await _author(checkout), None, None
        if work.continuing:
            tip, commit = await branches.tip_and_base(checkout, work, work.continuing)
        else:
            moved = work.follow and await checkout.tip_of(work.follow)
            commit = moved or await checkout.commit_of(work.base)
            await checkout.check_branch_is_free(work.branch)
        mirror = self._mirror(lease.job.repository)
        async with self._fetching[lease.job.repository]:
            await mirror.create("sha256" if len(commit) == 64 else "sha1")
            await fetch(mirror, checkout, commit, ref)
            if work.continuing and tip:
                await fetch(mirror, checkout, start := tip, f"{ref}-tip")
                if work.base != work.continuing.since:
                    start = await branches.rebased(
                        mirror, tip, work.continuing.since, commit, author
                    )
                    await mirror.git("update-ref", f"{ref}-start", start)
            submodules = await fetch_submodules(mirror, checkout, start or commit, ref)
        project, origins = await read_project(
            mirror, commit, outside, folder=work.folder, test_command=work.test_command
        )
        project = project.but(
            tags=await nearest_tag(checkout, mirror, commit),
            submodules={path: pointed_at for path, pointed_at in submodules.items() if pointed_at},
        )
        return Pinned(
            commit=commit,
            project=project,
            author=author,
            origins=origins,
            absent_submodules=[path for path in submodules if not submodules[path]],
            tip=tip,
            start=start,
        )

    async def merge(self, lease: Lease, work: Merge) -> Merged:
        """Put one task's commit on top of the candidate, so that history stays linear."""
        mirror, commit = self._mirror(lease.job.repository), work.onto
        if work.commit != work.onto:
            message = work.subject and f"{work.subject}\n"
            if not (picked := await history.pick(mirror, work.commit, work.onto, message=message)):
                return Merged(commit=None)
            commit = picked
            if work.fold_above and picked != work.onto:
                commit = await history.fold(mirror, work.fold_above, picked)
            await mirror.git("update-ref", ref_of(lease.job), commit)
        facts = await diff_facts(mirror, work.base, commit, work.project)
        project = None
        if facts.dependencies and work.project.setup_inferred:
            # A broken file leaves the set-up as it was, whose log then tells the agent.
            with contextlib.suppress(ClawlineError):
                project = await with_inferred_setup(work.project, mirror, commit)
        tree = await history.tree_of(mirror, commit)
        return Merged(commit=commit, tree=tree, project=project, facts=facts)

    async def cite(self, lease: Lease, work: Cite) -> Cited:
        mirror = self._mirror(lease.job.repository)
        paths = set(await mirror.paths(work.commit))
        found = []
        for seen_at, citation in work.citations:
            # Agents see the repository as `repo/`, and often say so.
            path = (
                citation.file if citation.file in paths else citation.file.removeprefix(f"{REPO}/")
            )
            content = await mirror.read(work.commit, path) if path in paths else None
            exists = content and citation.line <= len(content.splitlines())
            if exists and content == await mirror.read(seen_at, path):
                found.append(citation.but(file=path))
        return Cited(commit=work.commit, found=found)

    async def deliver(self, lease: Lease, work: Deliver) -> Delivered:
        """The user's repository gains the commits and one ref."""
        checkout = await open_checkout(Path(work.path))
        return await branches.deliver(checkout, self._mirror(lease.job.repository), work)

    async def changes(self, work: WorkSoFar) -> Changes:
        mirror = self._mirror(work.repository)
        tip, left_out = await _together(mirror, work)
        diff = await mirror.git("diff-tree", "-p", "-M", work.base, tip)
        stored = await asyncio.to_thread(Blobs(self._layout.blobs).put, diff)
        return Changes(diff=stored, left_out=left_out)

    async def export(self, work: Export) -> Exported:
        """Each commit says that it is unverified, whatever becomes of the branch's name."""
        mirror, checkout = self._mirror(work.repository), await open_checkout(Path(work.path))
        tip, left_out = await _together(mirror, work)
        marked = work.start
        for commit in await history.commits_in(mirror, f"{work.start}..{tip}"):
            message = _UNVERIFIED + (await history.header_of(mirror, commit)).message
            marked = await history.pick(mirror, commit, marked, message=message) or marked
        ref = f"refs/heads/{work.branch}"
        same = await checkout.find(f"{ref}^{{tree}}") == await history.tree_of(mirror, tip)
        if same and (await checkout.git("log", "-1", "--format=%s", ref)).startswith(_UNVERIFIED):
            marked = await checkout.commit_of(ref)
        else:
            await branches.create(checkout, mirror, work.branch, marked)
        return Exported(repo=work.path, branch=work.branch, commit=marked, left_out=left_out)

    async def check(self, check: CommitCheck) -> CommitFaults:
        mirror, faults = self._mirror(check.repository), []
        older, *candidates = check.commits
        for newer in candidates:
            try:
                await mirror.git("merge-base", "--is-ancestor", older, newer)
                # Packing reads every new object, and fails on one that is damaged or missing.
                span = f"{newer}\n^{older}\n".encode()
                await mirror.git(
                    "pack-objects", "--revs", "--stdout", "--no-reuse-object", stdin=span
                )
            except GitError:
                faults.append(
                    f"The commit {newer[:12]} is missing, damaged or not on {older[:12]}."
                )
        return CommitFaults(faults=faults)

    def _mirror(self, repository: str) -> Mirror:
        return Mirror(self._layout.mirror(repository))


async def _together(mirror: Mirror, work: WorkSoFar) -> tuple[str, list[str]]:
    tip, left_out = work.commit, []
    for commit in work.unmerged:
        if picked := await history.pick(mirror, commit, tip):
            tip = picked
        else:
            left_out.append((await history.header_of(mirror, commit)).subject)
    return tip, left_out


async def _author(checkout: Checkout) -> Author:
    identity = dict(_NO_IDENTITY)
    for field in identity:
        with contextlib.suppress(GitError):
            identity[field] = await checkout.git("config", f"user.{field}") or identity[field]
    return Author(**identity)
