"""A sandbox with a project's dependencies in it. Set-up runs once per set of dependency files."""

import asyncio
import contextlib
import hashlib
import inspect
import os
import secrets
import shlex
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from clawline_shared.contracts.evidence import Project
from clawline_shared.contracts.jobs import Environment
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted, remove_tree
from clawline_shared.git import Mirror
from clawline_shared.layout import REPO
from clawline_shared.path_kinds import declares_dependencies, without_build_folders
from clawline_shared.redaction import mask_secrets
from clawline_shared.settings import Settings
from clawline_shared.text import one_line
from clawline_test_runner import project_build
from clawline_test_runner.sandbox import HOME_INSIDE, REPO_INSIDE, Command, Finished, Mount, Sandbox

_DEPENDENCIES = "/deps"
_VARIABLES = {
    "HOME": HOME_INSIDE,
    "USER": "sandbox",
    "LANG": "C.UTF-8",
    "CI": "true",
    "NO_COLOR": "1",
    "CLAWLINE_DEPS": _DEPENDENCIES,
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}
_PATH = f'export PATH="{_DEPENDENCIES}/venv/bin:{_DEPENDENCIES}/bin:$PATH"\n'

# In a cache: what set-up left in the repository's own tree.
_BUILT = "built-in-tree"
_BUILT_FILE_LIMIT = 512 * 1024 * 1024


def _project_build(step: str) -> str:
    return f"python -I -c {shlex.quote(inspect.getsource(project_build))} {step}"


class SetupError(ClawlineError):
    def __init__(self, finished: Finished) -> None:
        cause = "ran past its deadline" if finished.timed_out else "failed"
        super().__init__(
            "SETUP_FAILED",
            f"Set-up {cause}: {last_words(finished)} "
            "Check `setup` in clawline.toml, and CLAWLINE_PACKAGE_SOURCE.",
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
    dependencies: Mount | None = None

    @property
    def _built(self) -> Path | None:
        folder = self.dependencies and self.dependencies.source / _BUILT
        return folder if folder and folder.exists() else None

    @property
    def build_script(self) -> str:
        """Evidence never rests on files that were built from another commit."""
        return f"{_project_build('build')} || exit\n" if self._built else ""

    def lend_built_files(self, repo: Path) -> None:
        """An agent's tree may be read-only, so it gets the files as set-up built them."""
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
    ) -> Finished:
        # The checkout's own `.git` borrows the mirror's objects by this path.
        shared = [Mount(self.mirror.objects, str(self.mirror.objects))]
        shared += [self.dependencies] if self.dependencies else []
        every = {**_VARIABLES, **(variables or {})}
        command = Command(_PATH + script, self.image, seconds, [*shared, *mounts], every, network)
        return await self.sandbox.run(command)


class Workbench:
    def __init__(self, settings: Settings, sandbox: Sandbox) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._scratch = settings.layout.sandbox / "scratch"
        self._setting_up: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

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
            await bench.mirror.check_out(
                commit, folder / REPO, folder / "index", bench.project.tags
            )
            yield folder
        finally:
            await asyncio.to_thread(remove_tree, folder)

    async def bench(self, repository: str, environment: Environment) -> Bench:
        project = environment.project
        mirror = Mirror(self._settings.layout.mirror(repository))
        bench = Bench(self._sandbox, mirror, project, project.image or self._settings.sandbox_image)
        programs = await self._sandbox.identity(bench.image)
        if not project.setup:
            return bench
        files = [
            entry
            for entry in await mirror.entries(environment.setup_commit)
            if declares_dependencies(entry.path, project.setup)
        ]
        key = hashlib.sha256(
            repr((repository, programs, project.setup, project.tags, files)).encode()
        )
        cache = self._settings.layout.sandbox / "dependencies" / key.hexdigest()[:32]
        async with self._setting_up[cache]:
            if not cache.exists():
                await self._set_up(bench, environment, cache)
        return replace(bench, dependencies=Mount(cache, _DEPENDENCIES))

    async def _set_up(self, bench: Bench, environment: Environment, cache: Path) -> None:
        script = f"set -e\n( {environment.project.setup}\n)\n"
        if environment.project.python:
            script = f"python3 -m venv {_DEPENDENCIES}/venv || exit\nhash -r\n{script}"
            script += _project_build("link")
        mounts, variables, network = self._package_source()

        async def run(script: str) -> None:
            finished = await bench.run(
                script, mounts, self._settings.test_seconds, variables=variables, network=network
            )
            if finished.exit_code:
                raise SetupError(finished)

        async with self.export(bench, environment.setup_commit) as folder:
            (installed := folder / "dependencies").mkdir()
            mounts += [
                Mount(folder / REPO, REPO_INSIDE, True),
                Mount(installed, _DEPENDENCIES, True),
            ]
            await run(script)
            if environment.project.python:
                left = await bench.mirror.files(folder / REPO, folder / "index", "--others")
                tracked = await bench.mirror.files(folder / REPO, folder / "index")
                if built := without_build_folders(left, tracked):
                    await run(_project_build("equip"))
                    (installed / _BUILT).mkdir()
                    await asyncio.to_thread(_copy_new, built, folder / REPO, installed / _BUILT)
            cache.parent.mkdir(parents=True, exist_ok=True)
            installed.rename(cache)

    def _package_source(self) -> tuple[list[Mount], dict[str, str], bool]:
        """A folder of wheels needs no network. An index is trusted as the host trusts it."""
        source = self._settings.package_source
        if source and "://" not in source:
            if not (wheels := self._settings.resolve(source)).is_dir():
                raise ClawlineError(
                    "BAD_SETTING", f"CLAWLINE_PACKAGE_SOURCE: {wheels} is not a folder."
                )
            variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/clawline/packages"}
            return [Mount(wheels, "/clawline/packages")], variables, False
        mounts, variables = [], {"PIP_INDEX_URL": source} if source else {}
        if authorities := ssl.get_default_verify_paths().cafile:
            mounts.append(Mount(Path(authorities), "/clawline/ca.pem"))
            variables |= dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT"], "/clawline/ca.pem")
        return mounts, variables, True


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
