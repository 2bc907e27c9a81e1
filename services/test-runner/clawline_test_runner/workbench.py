"""A sandbox with a project's dependencies in it. Set-up runs once per set of dependency files."""

import asyncio
import contextlib
import hashlib
import inspect
import os
import re
import secrets
import shlex
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from clawline_shared.contracts.evidence import WITH_SERVICES, Project
from clawline_shared.contracts.jobs import Environment
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted, remove_tree
from clawline_shared.git import Mirror
from clawline_shared.layout import REPO
from clawline_shared.path_kinds import declares_dependencies, without_build_folders
from clawline_shared.redaction import mask_secrets
from clawline_shared.settings import Settings
from clawline_shared.text import last_lines, one_line
from clawline_test_runner import node_modules, project_build, setup_access, toolchains
from clawline_test_runner.sandbox import (
    DEPENDENCIES,
    REPO_INSIDE,
    Command,
    Finished,
    Mount,
    Sandbox,
)

_PRELUDE = f"""export PATH="{DEPENDENCIES}/venv/bin:{DEPENDENCIES}/bin:$PATH"
{WITH_SERVICES}() {{ env "$@"; }}
"""

# In a cache: what set-up left in the repository's own tree.
_BUILT = "built-in-tree"
_BUILT_FILE_LIMIT = 512 * 1024 * 1024
_KEYS_REMEMBERED = 256
_SETUP_INPUTS = {"setup", "python", "toolchain", "directory", "variables", "tags", "submodules"}


def _project_build(step: str) -> str:
    return f"python -I -c {shlex.quote(inspect.getsource(project_build))} {step}"


class SetupError(ClawlineError):
    def __init__(self, finished: Finished) -> None:
        cause = "ran past its deadline (`test_seconds`)" if finished.timed_out else "failed"
        if finished.exit_code == 137 and not finished.timed_out:
            cause = "was killed, as when it needs more than `memory_gb`"
        programs = "`image`" if finished.facts.image else "CLAWLINE_SANDBOX_TOOLS"
        super().__init__(
            "SETUP_FAILED",
            f"Set-up {cause}. Check `setup` in clawline.toml or the repository's settings, "
            f"{programs}, and the way to the registry. Its last lines:\n"
            + last_lines(mask_secrets(finished.text[-20_000:])),
        )
        self.finished = finished


def last_words(finished: Finished) -> str:
    return one_line(mask_secrets(finished.text[-4000:])[-400:], 400)


@dataclass(frozen=True)
class Bench:
    """Runs scripts for one project, with its dependencies read-only."""

    sandbox: Sandbox
    mirror: Mirror
    project: Project
    image: str
    # The deadline of a set-up, a test run or a check.
    seconds: float
    dependencies: Mount | None = None

    @property
    def _built(self) -> Path | None:
        folder = self.dependencies and self.dependencies.source / _BUILT
        return folder if folder and folder.exists() else None

    def in_directory(self, command: str) -> str:
        return f"cd ./{shlex.quote(self.project.directory)} || exit 127\n{command}\n"

    @property
    def build_script(self) -> str:
        """Evidence never rests on files that were built from another commit."""
        return f"{_project_build('build')} || exit\n" if self._built and self.project.python else ""

    def link_dependencies(self, repo: Path) -> None:
        if self.dependencies:
            node_modules.link(self.dependencies.source, repo)

    def lend_built_files(self, repo: Path) -> None:
        """An agent's tree may be read-only, so it gets the files as set-up built them."""
        self.link_dependencies(repo)
        if built := self._built:
            names = [str(path.relative_to(built)) for path in built.rglob("*")]
            _copy_new(names, built, repo)

    async def run(
        self,
        script: str,
        mounts: list[Mount],
        seconds: float,
        *,
        variables: dict[str, str] | None = None,
        network: bool = False,
        services: bool = False,
    ) -> Finished:
        """Services take seconds to start, so an agent's command gets them only if it asks."""
        project = self.project
        services = not network and (services or bool(re.search(rf"\b{WITH_SERVICES}\b", script)))
        # The checkout's own `.git` borrows the mirror's objects by this path.
        shared = [Mount(self.mirror.objects, str(self.mirror.objects))]
        shared += [self.dependencies] if self.dependencies else []
        offline = toolchains.OFFLINE if self.dependencies else {}
        command = Command(
            _PRELUDE + script,
            self.image,
            seconds,
            [*shared, *mounts],
            toolchains.variables(project, offline, variables or {}),
            network,
            project.limits,
            project.services if services else {},
        )
        return await self.sandbox.run(command)


class Workbench:
    def __init__(self, settings: Settings, sandbox: Sandbox) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._scratch = settings.layout.sandbox / "scratch"
        self._setting_up: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._keys: dict[tuple[str, str], str] = {}

    async def sweep(self) -> None:
        """Clear away what a killed test-runner left behind."""
        with contextlib.suppress(ClawlineError):
            await self._sandbox.sweep()
        await asyncio.to_thread(remove_tree, self._scratch)

    @contextlib.asynccontextmanager
    async def export(self, bench: Bench, commit: str) -> AsyncIterator[Path]:
        """A scratch folder with the commit in `repo/`, fresh from the mirror, and its `index`."""
        folder = self._scratch / secrets.token_hex(8)
        try:
            project, repo = bench.project, folder / REPO
            await bench.mirror.check_out(
                commit, repo, folder / "index", project.tags, project.submodules
            )
            await asyncio.to_thread(bench.link_dependencies, repo)
            yield folder
        finally:
            await asyncio.to_thread(remove_tree, folder)

    async def bench(self, repository: str, environment: Environment) -> Bench:
        project, settings = environment.project, self._settings
        mirror = Mirror(settings.layout.mirror(repository))
        seconds = project.test_seconds or settings.test_seconds
        image = toolchains.image_of(project, settings)
        bench = Bench(self._sandbox, mirror, project, image, seconds)
        programs = await self._sandbox.identity(bench.image)
        if not project.setup:
            return bench
        cache = await self._cache_of(bench, environment.setup_commit, programs)
        async with self._setting_up[cache]:
            if not cache.exists():
                async with self.export(bench, environment.setup_commit) as folder:
                    installed = await self._set_up(bench, folder)
                    cache.parent.mkdir(parents=True, exist_ok=True)
                    installed.rename(cache)
        return replace(bench, dependencies=Mount(cache, DEPENDENCIES))

    async def _cache_of(self, bench: Bench, commit: str, programs: str) -> Path:
        """Remembered, or each shell command would read the whole tree's list of files."""
        project = bench.project
        inputs = repr((bench.mirror.path.name, programs, project.model_dump(include=_SETUP_INPUTS)))
        if not (key := self._keys.pop((inputs, commit), None)):
            files = [
                entry
                for entry in await bench.mirror.entries(commit)
                if declares_dependencies(entry.path, project.setup, project.directory)
            ]
            key = hashlib.sha256(repr((inputs, files)).encode()).hexdigest()[:32]
        self._keys[inputs, commit] = key
        if len(self._keys) > _KEYS_REMEMBERED:
            del self._keys[next(iter(self._keys))]
        return self._settings.layout.sandbox / "dependencies" / key

    async def _set_up(self, bench: Bench, folder: Path) -> Path:
        project, repo, installed = bench.project, folder / REPO, folder / "dependencies"
        installed.mkdir()
        access = setup_access.grant(self._settings, project, folder)
        own = [Mount(repo, REPO_INSIDE, True), Mount(installed, DEPENDENCIES, True)]

        async def run(script: str) -> Finished:
            finished = await bench.run(
                f"set -e\n{access.script}{script}",
                [*access.mounts, *own],
                bench.seconds,
                variables=access.variables,
                network=access.network,
            )
            finished = replace(finished, output=access.masked(finished.output))
            if finished.exit_code:
                raise SetupError(finished)
            return finished

        script = f"( {bench.in_directory(project.setup or '')})\n"
        if project.python:
            script = f"python3 -m venv {DEPENDENCIES}/venv\nhash -r\n{script}"
            script += _project_build("link")
        finished = await run(script)
        await asyncio.to_thread(node_modules.keep, repo, installed)
        if built := await _built_in_tree(bench, folder):
            if project.python:
                await run(_project_build("equip"))
            (installed / _BUILT).mkdir()
            await asyncio.to_thread(_copy_new, built, repo, installed / _BUILT)
        if leak := await asyncio.to_thread(access.leak_in, installed):
            said = f"Set-up wrote {leak}, where agents could read it. Nothing was kept."
            raise SetupError(replace(finished, exit_code=1, output=said.encode()))
        return installed


async def _built_in_tree(bench: Bench, folder: Path) -> list[str]:
    """What a Python build generated, or the lock file of a crate that commits none."""
    left = await bench.mirror.files(folder / REPO, folder / "index", "--others")
    if not bench.project.python:
        return [path for path in left if path.rpartition("/")[2] == "Cargo.lock"]
    return without_build_folders(left, await bench.mirror.files(folder / REPO, folder / "index"))


def _copy_new(names: list[str], source: Path, target: Path) -> None:
    """Copy plain files. Nothing is replaced, and no link is followed at either end."""
    for name in names:
        path = target.resolve() / name
        # What is no plain file, or has a file of the commit in its way, is left out.
        with contextlib.suppress(ClawlineError, FileExistsError, NotADirectoryError):
            if Path(os.path.realpath(path)) == path:
                content = read_untrusted(source, name, _BUILT_FILE_LIMIT)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(content)
