"""Paths as OpenClaw saw them, and where they are now that its state was copied or mounted."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from clawline_probe.disk import Disk

_STATE_PREFIX = ".openclaw"
_MOST_CLUES = 20


def recorded_path(text: str) -> PurePath:
    """A path written on any platform."""
    text = text.replace("\0", "")
    if re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        return PureWindowsPath(text)
    return PurePosixPath(posixpath.normpath(text))


def is_usual_state(state: PurePath) -> bool:
    """Whether it is named as the state directories in a home are."""
    return state.name.startswith(_STATE_PREFIX)


@dataclass(frozen=True)
class Relocation:
    state: PurePath
    home: PurePath
    moves: tuple[tuple[PurePath, Path], ...] = ()

    def expand(self, setting: str) -> PurePath:
        """A path from the config. The Gateway's own folder is unknown, so the home stands in."""
        path = recorded_path(re.sub(r"^~(?:[\\/]|$)", "", setting))
        return path if path.is_absolute() else recorded_path(str(self.home / path))

    def local(self, path: PurePath) -> Path:
        for then, now in self.moves:
            if path.is_relative_to(then):
                return now.joinpath(*path.relative_to(then).parts)
        return Path(path)

    def abbreviate(self, path: PurePath) -> str:
        if path.is_relative_to(self.home):
            return f"~/{path.relative_to(self.home).as_posix()}"
        return str(path)


def relocate(state: Path, home: Path, workspaces: list[PurePath], disk: Disk) -> Relocation:
    """Tell from the workspaces that past runs recorded whether the state has moved."""
    if not any(workspace.is_relative_to(state) for workspace in workspaces):
        for workspace in workspaces[:_MOST_CLUES]:
            if origin := _origin(state, workspace, disk):
                if is_usual_state(origin) and is_usual_state(state):
                    moves = ((origin, state), (origin.parent, state.parent))
                    return Relocation(origin, origin.parent, moves)
                old_home = origin.parent if is_usual_state(origin) else home
                return Relocation(origin, old_home, ((origin, state),))
    return Relocation(state, home)


def _origin(state: Path, workspace: PurePath, disk: Disk) -> PurePath | None:
    """Where the state must have been, for the end of this recorded path to be found here."""
    still_there = disk.is_folder(Path(workspace))
    splits = [(top, workspace.relative_to(top).parts) for top in reversed(workspace.parents)]
    for top, rest in splits:
        if disk.is_folder(state.joinpath(*rest)):
            # A profile may share the workspace of its neighbour, and is no copy of it.
            is_profile = top.parent == state.parent and state.name.startswith(f"{_STATE_PREFIX}-")
            if not still_there or (disk.is_folder(Path(top, "agents")) and not is_profile):
                return top
    if is_usual_state(state) and not still_there:
        for top, rest in splits:
            if disk.is_folder(state.parent.joinpath(*rest)):
                return top / state.name
    return None
