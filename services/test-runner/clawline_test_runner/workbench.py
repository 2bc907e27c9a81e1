"""Gives benches, and exports to run them on. Set-up runs once per set of dependency files."""

import asyncio
import contextlib
import hashlib
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from clawline_shared.contracts.jobs import Environment
from clawline_shared.errors import ClawlineError
from clawline_shared.layout import REPO
from clawline_shared.mirror import Difference, Mirror
from clawline_shared.path_kinds import declares_dependencies, without_build_folders
from clawline_shared.removal import removing
from clawline_shared.settings import Settings
from clawline_shared.text import last_lines
from clawline_test_runner import node_modules, setup_access, toolchains
from clawline_test_runner.bench import BUILT, Bench, build_step, copy_new
from clawline_test_runner.sandbox import (
    DEPENDENCIES,
    REPO_INSIDE,
    Finished,
    Mount,
    Sandbox,
    UnavailableError,
)

Value = TypeVar("Value")

_SANDBOX_RETRIES = 4
_REMOVALS_BEHIND = 4
_KEYS_REMEMBERED = 256
_SETUP_INPUTS = {"setup", "python", "toolchain", "directory", "variables", "tags", "submodules"}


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
            + last_lines(finished.masked),
        )
        self.finished = finished


class Workbench:
    def __init__(self, settings: Settings, sandbox: Sandbox) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._scratch = settings.layout.sandbox / "scratch"
        self._setting_up: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._removals: set[asyncio.Future[None]] = set()
        self._keys: dict[tuple[str, str], str] = {}

    async def sweep(self) -> None:
        """Clear away what a killed test-runner left behind."""
        with contextlib.suppress(ClawlineError):
            await self._sandbox.sweep()
        await removing(self._scratch)

    async def patiently(self, attempt: Callable[[], Awaitable[Value]]) -> Value:
        """Try again whenever the sandbox has failed and comes back."""
        for _ in range(_SANDBOX_RETRIES):
            try:
                return await attempt()
            except UnavailableError:
                if not await self._sandbox.comes_back():
                    raise
        return await attempt()

    @contextlib.asynccontextmanager
    async def export(
        self, bench: Bench, commit: str, overlay: Sequence[Difference] = ()
    ) -> AsyncIterator[Path]:
        """A scratch folder with the commit in `repo/`, fresh from the mirror, and its `index`."""
        folder = self._scratch / secrets.token_hex(8)
        try:
            project, repo = bench.project, folder / REPO
            await bench.mirror.check_out(
                commit, repo, folder / "index", project.tags, project.submodules, overlay
            )
            await asyncio.to_thread(bench.link_dependencies, repo)
            yield folder
        finally:
            await self._discard(folder)

    async def _discard(self, folder: Path) -> None:
        """No verdict waits for this, unless removal falls behind or the disk needs the room."""
        self._removals.add(removal := removing(folder))
        removal.add_done_callback(self._removals.discard)
        short_of_room = self._settings.layout.free_mb() < self._settings.least_free_mb
        if short_of_room or len(self._removals) > _REMOVALS_BEHIND:
            await removal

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
            declaring = (
                entry
                for entry in await bench.mirror.entries(commit)
                if declares_dependencies(entry.path, project.setup, project.directory)
            )
            files = await asyncio.to_thread(list, declaring)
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
            script += build_step("link")
        finished = await run(script)
        await asyncio.to_thread(node_modules.keep, repo, installed)
        if built := await _built_in_tree(bench, folder):
            if project.python:
                await run(build_step("equip"))
            (installed / BUILT).mkdir()
            await asyncio.to_thread(copy_new, built, repo, installed / BUILT)
        if leak := await asyncio.to_thread(access.leak_in, installed):
            said = f"Set-up wrote {leak}, where agents could read it. Nothing was kept."
            raise SetupError(replace(finished, exit_code=1, output=said.encode()))
        return installed


async def _built_in_tree(bench: Bench, folder: Path) -> list[str]:
    """What a Python build generated, or the lock file of a crate that commits none."""
    left = await bench.mirror.files(folder / REPO, folder / "index", "--others")
    if not bench.project.python:
        return [path for path in left if path.rpartition("/")[2] == "Cargo.lock"]
    tracked = await bench.mirror.files(folder / REPO, folder / "index")
    return await asyncio.to_thread(without_build_folders, left, tracked)
