"""Docker for a test-runner that is itself in a container, with its home in a volume."""

import shutil
from dataclasses import replace
from pathlib import Path

from clawline_shared.files import remove_tree
from clawline_shared.settings import Settings
from clawline_test_runner.docker_sandbox import DockerSandbox
from clawline_test_runner.sandbox import Command, Finished, Mount


class VolumeSandbox(DockerSandbox):
    def __init__(self, owner: str, settings: Settings) -> None:
        super().__init__(owner)
        self._settings = settings
        self._volume: Path | None = None
        self._lent: dict[Path, Path] = {}

    async def run(self, command: Command) -> Finished:
        mounts = [await self._outside(mount) for mount in command.mounts]
        return await super().run(replace(command, mounts=mounts))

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
