"""An agent's workspace: which of its files OpenClaw would load, and which it never does."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from clawline_probe.disk import Disk
from clawline_probe.front_matter import strip_front_matter
from clawline_probe.generations import CONTEXT_FILES, FileRules, SessionKind
from clawline_probe.project_context import ContextFile, Source

MAX_FILE_BYTES = 2 * 1024 * 1024

_NEVER_INJECTED = {
    "memory": "map_memory",
    "BOOT.md": "map_boot",
    "skills": "map_skills",
    "canvas": "map_canvas",
}
_LINKED = "symlink path component not allowed"
_PROFILE_FILES = ("SOUL.md", "IDENTITY.md", "USER.md")


@dataclass(frozen=True)
class Setup:
    """How far OpenClaw's first-run set-up of a workspace has come."""

    seeded: bool = False
    completed: bool = False
    # `skipBootstrap`: no file is ever written from a template.
    skipped: bool = False
    skipped_files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class MapItem:
    name: str
    reason: str
    exists: bool
    entries: int | None


def read_source(name: str, path: PurePath, local: Path, rules: FileRules, disk: Disk) -> Source:
    source = Source(name, str(path), local, saved_ms=disk.saved_ms(local))
    disk.status(local.parent)
    try:
        if refusal := _refusal(local, rules, disk):
            return replace(source, refusal=refusal)
        return replace(source, content=disk.read(local, MAX_FILE_BYTES).decode(errors="replace"))
    except (FileNotFoundError, NotADirectoryError):
        return source
    except OSError as error:
        return replace(source, read_error=error.strerror or str(error))


def _refusal(path: Path, rules: FileRules, disk: Disk) -> str | None:
    """These words reach the prompt in 2026.9, so they are OpenClaw's to the letter."""
    status = disk.status(path)
    if path.is_symlink():
        inside = status and path.resolve().is_relative_to(path.parent.resolve())
        if not (rules.follows_inner_links and inside):
            return _LINKED
    if status is None:
        return None
    if not disk.is_file(path):
        return "path does not have the required file type"
    if status.st_nlink > 1:
        return "path must not be hardlinked"
    return f"File exceeds {MAX_FILE_BYTES} bytes" if status.st_size > MAX_FILE_BYTES else None


class Workspace:
    def __init__(
        self, path: PurePath, local: Path, rules: FileRules, disk: Disk, package: Path | None
    ) -> None:
        self.path, self.local = path, local
        self._rules, self._disk, self._package = rules, disk, package
        self.exists = disk.is_folder(local)
        self.names = disk.names(local)
        self.found = {name: self._find(name) for name in CONTEXT_FILES}

    def select(
        self, kind: SessionKind, setup: Setup, *, memory_plugin: bool
    ) -> tuple[list[Source], list[ContextFile]]:
        """The files that the next run would load, in order, and the others with their reasons."""
        rules = self._rules
        finished = setup.completed or (not setup.skipped and self._looks_finished(setup))
        seeded = rules.seeded_after_setup if setup.completed else rules.seeded
        seeded = (seeded - setup.skipped_files) | (set() if finished else {"BOOTSTRAP.md"})
        loaded, others = [], []
        for name, found in self.found.items():
            source = found
            if _is_absent(found) and name in seeded and not setup.skipped:
                source = replace(found, content=self._template(name), from_template=True)
            if name not in rules.injected:
                others.append(ContextFile(source, left_out="version"))
            elif name not in rules.by_kind.get(kind, rules.injected):
                others.append(ContextFile(source, left_out="session"))
            elif name == "BOOTSTRAP.md" and finished and rules.retires_bootstrap:
                others.append(ContextFile(source, left_out="setup_done"))
            elif (name in rules.vetted and memory_plugin and source.refusal == _LINKED) or (
                name in rules.optional and _is_absent(source)
            ):
                others.append(ContextFile(source))
            else:
                loaded.append(source)
        return loaded, others

    def miscased(self) -> dict[str, str]:
        """Names that differ from one of OpenClaw's only in case, and that it does not load."""
        proper = {name.lower(): name for name in CONTEXT_FILES}
        wrong = {}
        for name in self.names:
            wanted = proper.get(name.lower(), name)
            if wanted != name and (wanted in self.names or _is_absent(self.found[wanted])):
                wrong[name] = wanted
        return wrong

    def map(self) -> list[MapItem]:
        loaded = {source.name for source in self.found.values()}
        rest = (name for name in self.names if name not in loaded and not name.startswith("."))
        reasons: Mapping[str, str] = _NEVER_INJECTED | {
            name: "map_other" for name in rest if name not in _NEVER_INJECTED
        }
        items = []
        for name, reason in list(reasons.items())[:40]:
            exists = name in self.names
            is_folder = self._disk.is_folder(self.local / name) if exists else "." not in name
            entries = len(self._disk.names(self.local / name)) if exists and is_folder else None
            items.append(MapItem(f"{name}/" if is_folder else name, reason, exists, entries))
        return items

    def _find(self, name: str) -> Source:
        fallback = self._rules.fallback_names.get(name)
        if name not in self.names and fallback in self.names:
            name = fallback or name
        elif name not in self.names and name in self._rules.optional and not fallback:
            # Looked up by exact name, even where the file system ignores case.
            return Source(name, str(self.path / name), self.local / name)
        return read_source(name, self.path / name, self.local / name, self._rules, self._disk)

    def _looks_finished(self, setup: Setup) -> bool:
        """OpenClaw skips or ends its first-run ritual in a workspace that someone has used."""
        pending = not _is_absent(self.found["BOOTSTRAP.md"])
        if not pending and (setup.seeded or ".git" in self.names):
            return True
        skills = self.local / "skills"
        return (
            "memory" in self.names
            or "MEMORY.md" in self.names
            or any(self._was_edited(name, if_unknown=not pending) for name in _PROFILE_FILES)
            or any(self._disk.status(skills / n / "SKILL.md") for n in self._disk.names(skills))
        )

    def _was_edited(self, name: str, *, if_unknown: bool) -> bool:
        if _is_absent(self.found[name]):
            return False
        template = self._template(name)
        return if_unknown if template is None else self.found[name].content != template

    def _template(self, name: str) -> str | None:
        if not self._package:
            return None
        try:
            path = self._package / "docs" / "reference" / "templates" / name
            return strip_front_matter(self._disk.read(path, MAX_FILE_BYTES).decode())
        except (OSError, UnicodeDecodeError):
            return None


def _is_absent(source: Source) -> bool:
    return source.content is None and not source.refusal and not source.read_error
