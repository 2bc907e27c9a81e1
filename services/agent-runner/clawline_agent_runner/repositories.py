"""The home node's jobs: pin the base, merge, check citations, deliver. Each is safe to repeat."""

import asyncio
import contextlib
import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

from clawline_agent_runner.diffs import diff_facts
from clawline_agent_runner.project import read_project, with_inferred_setup
from clawline_shared.bus.worker import Lease
from clawline_shared.checkout import Checkout, open_checkout
from clawline_shared.contracts.evidence import Author
from clawline_shared.contracts.jobs import (
    Cite,
    Cited,
    CommitCheck,
    CommitFaults,
    Deliver,
    Done,
    Job,
    Merge,
    Merged,
    Pin,
    Pinned,
)
from clawline_shared.errors import ClawlineError
from clawline_shared.git import GitError, Mirror, decode, git
from clawline_shared.layout import REPO, Layout

_FETCH = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]
_NO_IDENTITY = {"name": "Clawline", "email": "clawline@localhost"}


def ref_of(job: Job) -> str:
    """Every commit that a job makes gets a ref, so that no work is lost with its folder."""
    return f"refs/clawline/{job.scope.workflow}/{job.id.removeprefix(job.scope.workflow + '-')}"


async def commit_tree(
    mirror: Mirror, tree: str, parent: str, message: str, author: Author, ref: str
) -> str:
    identity = {
        f"GIT_{role}_{field.upper()}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in author
    }
    made = await mirror.git("commit-tree", tree, "-p", parent, env=identity, stdin=message.encode())
    await mirror.git("update-ref", ref, decode(made))
    return decode(made)


class Repositories:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._fetching: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def pin(self, lease: Lease, work: Pin) -> Pinned:
        checkout = await open_checkout(Path(work.path))
        tip = work.follow and await checkout.tip_of(work.follow)
        commit = tip or await checkout.commit_of(work.base)
        await checkout.check_branch_is_free(work.branch)
        mirror = self._mirror(lease.job.repository)
        async with self._fetching[lease.job.repository]:
            await mirror.create("sha256" if len(commit) == 64 else "sha1")
            await _fetch(mirror, checkout, commit, ref_of(lease.job))
        project = await read_project(mirror, commit, work.test_command)
        project = project.but(tags=await _nearest_tag(checkout, mirror, commit))
        return Pinned(commit=commit, project=project, author=await _author(checkout))

    async def merge(self, lease: Lease, work: Merge) -> Merged:
        """Put one task's commit on top of the candidate, so that history stays linear."""
        mirror = self._mirror(lease.job.repository)
        header = await mirror.git("log", "-1", "--format=%P%x00%an%x00%ae%x00%B", work.commit)
        parent, name, email, message = decode(header).split("\0")
        commit = work.commit
        if parent != work.onto:
            tree = await _apply(mirror, parent, work.commit, work.onto)
            if tree is None:
                return Merged(commit=None)
            commit = work.onto
            if tree != await _tree_of(mirror, work.onto):
                author, ref = Author(name=name, email=email), ref_of(lease.job)
                commit = await commit_tree(mirror, tree, work.onto, message, author, ref)
        facts = await diff_facts(mirror, work.base, commit, work.project)
        project = None
        if facts.dependencies and work.project.setup_inferred:
            # A broken file leaves the set-up as it was, whose log then tells the agent.
            with contextlib.suppress(ClawlineError):
                project = await with_inferred_setup(work.project, mirror, commit)
        tree = await _tree_of(mirror, commit)
        return Merged(commit=commit, tree=tree, project=project, facts=facts)

    async def cite(self, lease: Lease, work: Cite) -> Cited:
        mirror = self._mirror(lease.job.repository)
        paths = {entry.path for entry in await mirror.entries(work.commit)}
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

    async def deliver(self, lease: Lease, work: Deliver) -> Done:
        """The user's repository gains the commits and one new ref."""
        checkout, ref = await open_checkout(Path(work.path)), f"refs/heads/{work.branch}"
        if await checkout.find(ref) != work.commit:
            await checkout.check_branch_is_free(work.branch)
            source = self._mirror(lease.job.repository).path
            await checkout.git("-c", "protocol.version=2", *_FETCH, source, work.commit)
            await checkout.git("-c", "core.fsync=reference", "update-ref", ref, work.commit, "")
        return Done()

    async def check(self, check: CommitCheck) -> CommitFaults:
        mirror, faults = self._mirror(check.repository), []
        for older, newer in itertools.pairwise(check.commits):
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


async def _fetch(mirror: Mirror, checkout: Checkout, commit: str, ref: str) -> None:
    """A partial clone lacks the files of its history, so it gives the one commit alone."""
    for depth in ([], ["--depth=1"]):
        try:
            # With the user's config, which may be what lets git read their repository.
            await git(
                f"--git-dir={mirror.path}",
                *("-c", "protocol.version=2", *_FETCH, "--update-shallow", *depth),
                checkout.path,
                f"+{commit}:{ref}",
            )
        except GitError:
            if not await checkout.is_partial():
                raise
        else:
            return
    raise ClawlineError(
        "PARTIAL_CLONE",
        f"{checkout.path} is a partial clone that lacks files of {commit[:12]}. "
        "Run `git fetch --refetch --no-filter` there, and resume.",
    )


async def _nearest_tag(checkout: Checkout, mirror: Mirror, commit: str) -> dict[str, str]:
    """The one that setuptools-scm and its like take a version from, if the mirror reaches it."""
    try:
        name = await checkout.git("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)
        tagged = await checkout.git("rev-parse", "--verify", f"refs/tags/{name}^{{commit}}")
        await mirror.git("cat-file", "-e", tagged)
    except GitError:
        return {}
    return {name: tagged}


async def _tree_of(mirror: Mirror, commit: str) -> str:
    return decode(await mirror.git("rev-parse", f"{commit}^{{tree}}"))


async def _apply(mirror: Mirror, parent: str, commit: str, onto: str) -> str | None:
    """The tree of `onto` with the change from `parent` to `commit`. None on a conflict."""
    patch = await mirror.git("diff-tree", "-p", "--binary", "--full-index", parent, commit)
    with tempfile.TemporaryDirectory() as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        await mirror.git("read-tree", onto, env=index)
        try:
            await mirror.git(
                *("apply", "--cached", "--3way", "--whitespace=nowarn"),
                cwd=Path(folder),
                env=index,
                stdin=patch,
            )
        except GitError:
            return None
        return decode(await mirror.git("write-tree", env=index))


async def _author(checkout: Checkout) -> Author:
    identity = dict(_NO_IDENTITY)
    for field in identity:
        with contextlib.suppress(GitError):
            identity[field] = await checkout.git("config", f"user.{field}") or identity[field]
    return Author(**identity)
