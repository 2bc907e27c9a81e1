"""Finding every skill folder, with those that OpenClaw passes over in silence, and why."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from clawline_probe import javascript as js
from clawline_probe.config import Config
from clawline_probe.disk import Disk
from clawline_probe.front_matter import FrontMatterError, openclaw_metadata, read_front_matter
from clawline_probe.generations import SkillRules
from clawline_probe.loose import at, count_at, table_at, text_at, words_at

# The user did not write these, so one that cannot run here is no fault of theirs.
_SHIPPED = ("bundled", "plugin", "unknown")

_DEEPEST_SEARCH = 6
_MOST_FOLDERS = 5_000
_TRUE = ("true", "yes", "on", "1")
_ON_BY_DEFAULT = ("browser.enabled", "browser.evaluateEnabled")


@dataclass(frozen=True)
class SkillRoot:
    source: str
    path: PurePath
    local: Path
    # Where OpenClaw links each of its skills, and so where the list says that they are.
    linked_in: PurePath | None = None


@dataclass(frozen=True)
class Skill:
    name: str
    source: str
    path: PurePath | None = None
    local: Path | None = None
    description: str = ""
    file_bytes: int | None = None
    saved_ms: int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    hidden: bool = False
    # Why it is not in the list: a key of `reasons` in the language files.
    absent: str | None = None
    detail: str = ""
    line: int | None = None

    @property
    def shipped(self) -> bool:
        return self.source in _SHIPPED

    def without(self, reason: str, detail: str = "", line: int | None = None) -> "Skill":
        return replace(self, absent=reason, detail=detail, line=line)


@dataclass
class SkillSearch:
    rules: SkillRules
    config: Config
    disk: Disk
    allowed_link_targets: list[Path]
    # The agent's own list of skills, if it has one.
    only: list[str] | None

    def search(self, roots: list[SkillRoot]) -> list[Skill]:
        """`roots` go from the weakest to the strongest. Skills that can be listed come first."""
        winners: dict[str, Skill] = {}
        losers = []
        for skill in (skill for root in roots for skill in self._load_root(root)):
            if skill.absent:
                losers.append(skill)
                continue
            if beaten := winners.get(skill.name):
                losers.append(beaten.without("shadowed", str(skill.local)))
            winners[skill.name] = skill
        return [*map(self._judge, winners.values()), *losers]

    def _limit(self, name: str, default: int) -> int:
        chosen = count_at(self.config.values, "skills", "limits", name)
        return default if chosen is None else chosen

    def _load_root(self, root: SkillRoot) -> Iterator[Skill]:
        room = limit = self._limit("maxSkillsLoadedPerSource", 200)
        found = list(self._folders(root))
        if self.rules.sorted_by_name:
            found.sort(key=lambda item: js.collation_key("/".join(item[0])))
        for parts, reason, detail in found:
            local = root.local.joinpath(*parts)
            folder = root.linked_in / local.name if root.linked_in else root.path.joinpath(*parts)
            skill = Skill(local.name, root.source, folder / "SKILL.md", local / "SKILL.md")
            if reason or not room:
                yield skill.without(reason or "source_limit", detail if reason else str(limit))
                continue
            skill = self._load(skill, local)
            room -= not skill.absent
            yield skill

    def _folders(self, root: SkillRoot) -> Iterator[tuple[tuple[str, ...], str | None, str]]:
        """Each folder with a skill in it, and the reason if OpenClaw's own search misses it."""
        if not self.disk.is_folder(root.local):
            return
        setting = "maxCandidatesPerRoot" if self.rules.depth > 1 else "maxSkillsLoadedPerSource"
        widest = self._limit(setting, self.rules.folders_per_root)
        shallow = root.source == "extra" and root.local.name != "skills"
        deepest = min(2, self.rules.depth) if shallow else self.rules.depth
        allowed = [root.local.resolve(), *self.allowed_link_targets]
        queue: deque[tuple[tuple[str, ...], str | None, str]] = deque([((), None, "")])
        for _ in range(_MOST_FOLDERS):
            if not queue:
                return
            parts, reason, detail = queue.popleft()
            folder = root.local.joinpath(*parts)
            if parts and root.source not in self.rules.unconfined and folder.is_symlink():
                target = folder.resolve()
                if not any(target.is_relative_to(place) for place in allowed):
                    reason, detail = "link_escapes", str(target)
            depth = len(parts) - (parts[:1] == ("skills",))
            names = self.disk.names(folder)
            if self.disk.status(folder / "SKILL.md"):
                too_deep = depth > deepest and not reason
                yield (parts, "too_deep", str(deepest)) if too_deep else (parts, reason, detail)
                continue
            if miscased := [name for name in names if name.lower() == "skill.md"]:
                yield parts, "file_name", miscased[0]
            if depth < _DEEPEST_SEARCH and not (folder.is_symlink() and _loops(folder)):
                for place, name in enumerate(self._children(folder, names)):
                    beyond = place >= widest and not reason
                    why = ("source_limit", str(widest)) if beyond else (reason, detail)
                    queue.append(((*parts, name), *why))

    def _children(self, folder: Path, names: list[str]) -> list[str]:
        visible = (name for name in names if not name.startswith(".") and name != "node_modules")
        return [name for name in visible if self.disk.is_folder(folder / name)]

    def _load(self, skill: Skill, folder: Path) -> Skill:
        path = folder / "SKILL.md"
        limit = self._limit("maxSkillFileBytes", 256_000)
        status = self.disk.status(path)
        size = status.st_size if status else 0
        skill = replace(skill, file_bytes=size, saved_ms=self.disk.saved_ms(path))
        if size > limit:
            return skill.without("too_large", f"{limit:,}")
        if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
            return skill.without("link_escapes", str(path.resolve()))
        try:
            source = self.disk.read(path, limit).decode(errors="replace")
            fields = read_front_matter(source, forgiving=self.rules.forgiving)
        except OSError as error:
            return skill.without("unreadable", error.strerror or str(error))
        except FrontMatterError as error:
            return skill.without(error.reason, line=error.line)
        description = fields.get("description")
        if not isinstance(description, str) or not description.strip(js.WHITESPACE):
            return skill.without("no_description", line=1)
        return replace(
            skill,
            name=text_at(fields, "name") or skill.name,
            description=description.strip(js.WHITESPACE) if self.rules.forgiving else description,
            metadata=openclaw_metadata(fields),
            hidden=text_at(fields, "disable-model-invocation").lower() in _TRUE,
        )

    def _judge(self, skill: Skill) -> Skill:
        key = text_at(skill.metadata, "skillKey") or skill.name
        settings = table_at(self.config.values, "skills", "entries", key)
        bundled = words_at(self.config.values, "skills", "allowBundled")
        systems = words_at(skill.metadata, "os")
        if settings.get("enabled") is False:
            return skill.without("disabled", key)
        if skill.source == "bundled" and bundled and not {key, skill.name} & {*bundled}:
            return skill.without("not_allowed")
        if self.only is not None and skill.name not in self.only:
            return skill.without("filtered")
        if systems and sys.platform not in systems:
            return skill.without("needs_os", ", ".join(systems))
        if skill.metadata.get("always") not in (True, "true", "True", "TRUE"):
            for reason, lacking in self._lacks(skill, settings).items():
                if lacking:
                    return skill.without(reason, ", ".join(lacking))
        return skill.without("hidden") if skill.hidden else skill

    def _lacks(self, skill: Skill, settings: dict[str, Any]) -> dict[str, list[str]]:
        variables = self.config.variables

        def needs(kind: str) -> list[str]:
            return words_at(skill.metadata, "requires", kind)

        def has_program(name: str) -> bool:
            return "\0" not in name and bool(self.disk.program(name, variables.get("PATH", "")))

        def has_variable(name: str) -> bool:
            by_key = name == skill.metadata.get("primaryEnv") and settings.get("apiKey")
            return bool(text_at(variables, name) or text_at(settings, "env", name) or by_key)

        def has_setting(path: str) -> bool:
            value = at(self.config.values, *path.split("."))
            return path in _ON_BY_DEFAULT if value is None else value not in (False, "")

        return {
            "needs_program": [name for name in needs("bins") if not has_program(name)],
            "needs_any_program": []
            if any(map(has_program, needs("anyBins")))
            else needs("anyBins"),
            "needs_variable": [name for name in needs("env") if not has_variable(name)],
            "needs_setting": [path for path in needs("config") if not has_setting(path)],
        }


def _loops(link: Path) -> bool:
    return link.parent.resolve().is_relative_to(link.resolve())
