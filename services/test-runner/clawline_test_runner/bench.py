"""A sandbox with a project's dependencies in it."""

import contextlib
import inspect
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from clawline_shared.contracts.evidence import WITH_SERVICES, Project
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted
from clawline_shared.mirror import Mirror
from clawline_test_runner import node_modules, project_build, toolchains
from clawline_test_runner.sandbox import (
    DEPENDENCIES,
    Command,
    Finished,
    Mount,
    Sandbox,
)

_PRELUDE = f"""export PATH="{DEPENDENCIES}/venv/bin:{DEPENDENCIES}/bin:$PATH"
{WITH_SERVICES}() {{ env "$@"; }}
"""

# In a cache: what set-up left in the repository's own tree.
BUILT = "built-in-tree"
_BUILT_FILE_LIMIT = 512 * 1024 * 1024


def build_step(step: str) -> str:
    return f"python -I -c {shlex.quote(inspect.getsource(project_build))} {step}"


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
        folder = self.dependencies and self.dependencies.source / BUILT
        return folder if folder and folder.exists() else None

    def in_directory(self, command: str) -> str:
        return f"cd ./{shlex.quote(self.project.directory)} || exit 127\n{command}\n"

    @property
    def build_script(self) -> str:
        """Evidence never rests on files that were built from another commit."""
        return f"{build_step('build')} || exit\n" if self._built and self.project.python else ""

    def link_dependencies(self, repo: Path) -> None:
        if self.dependencies:
            node_modules.link(self.dependencies.source, repo)

    def lend_built_files(self, repo: Path) -> None:
        """An agent's tree may be read-only, so it gets the files as set-up built them."""
        self.link_dependencies(repo)
        if built := self._built:
            names = [str(path.relative_to(built)) for path in built.rglob("*")]
            copy_new(names, built, repo)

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


def copy_new(names: list[str], source: Path, target: Path) -> None:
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
