"""The Docker engine's comings and goings, and its view of a test-runner in a container."""

import asyncio
import contextlib
import hashlib
import shutil
import time
from dataclasses import replace
from pathlib import Path

from clawline_shared.files import remove_tree
from clawline_shared.settings import Settings
from clawline_test_runner.docker_sandbox import OWNER_LABEL, DockerSandbox
from clawline_test_runner.sandbox import Command, Finished, Mount, UnavailableError

# An engine that has worked gets this long to come back, before the workflow holds.
_PATIENCE_SECONDS = 20


class EngineSandbox(DockerSandbox):
    def __init__(self, settings: Settings) -> None:
        owner = f"{settings.node} {settings.runtime_volume or settings.layout.root}"
        super().__init__(hashlib.sha256(owner.encode()).hexdigest()[:16])
        self._settings = settings
        self._has_worked = False
        self._volume: Path | None = None
        self._lent: dict[Path, Path] = {}

    async def identity(self, image: str) -> str:
        try:
            found = await super().identity(image)
        except UnavailableError:
            if not await self.comes_back():
                raise
            found = await super().identity(image)
        self._has_worked = True
        return found

    async def run(self, command: Command) -> Finished:
        if self._settings.runtime_volume:
            command = replace(command, mounts=[await self._outside(m) for m in command.mounts])
        return await super().run(command)

    async def remove_stopped(self) -> int:
        """An engine that died has left the containers that it was running."""
        filters = {"label": f"{OWNER_LABEL}={self._owner}", "until": "10m"}
        pruned = await self._call(lambda: self._api.prune_containers(filters))
        return len(pruned["ContainersDeleted"] or ())

    async def comes_back(self) -> bool:
        give_up = time.monotonic() + _PATIENCE_SECONDS * self._has_worked
        while time.monotonic() < give_up:
            await asyncio.sleep(1)  # An engine that is stopping still answers for a moment.
            with contextlib.suppress(UnavailableError):
                return bool(await self._call(lambda: self._api.ping()))
        self._has_worked = False
        return False

    async def _outside(self, mount: Mount) -> Mount:
        """The engine names a source by its own paths, and sees only what is in the volume."""
        settings, source = self._settings, mount.source
        if not self._volume:
            found = await self._call(lambda: self._api.inspect_volume(str(settings.runtime_volume)))
            self._volume = Path(found["Mountpoint"])
        if not source.is_relative_to(settings.home):
            source = self._lent.get(source) or self._lend(source)
        return replace(mount, source=self._volume / source.relative_to(settings.home))

    def _lend(self, source: Path) -> Path:
        folder = self._settings.layout.sandbox / "lent" / str(len(self._lent))
        remove_tree(folder)
        folder.mkdir(parents=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / source.name)
        return self._lent.setdefault(source, folder / source.name)
