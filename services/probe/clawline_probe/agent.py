"""One agent as its files and config stand now, and so what its next run would be given."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import Any

from clawline_probe import javascript as js
from clawline_probe.generations import SessionKind
from clawline_probe.install import Install
from clawline_probe.loose import at, count_at, list_at, text_at, words_at
from clawline_probe.project_context import ContextFile, Source, predict_files
from clawline_probe.relocation import Relocation, recorded_path, relocate
from clawline_probe.report import Caps
from clawline_probe.sessions import Session
from clawline_probe.skill_list import Listing, fit_list, parse_list
from clawline_probe.skill_roots import folder_roots, shared_roots
from clawline_probe.skill_search import Skill, SkillSearch
from clawline_probe.workspace import Setup, Workspace, read_source

_USUAL_CONTEXT_TOKENS = 200_000
_BUNDLED_LOCATION = re.compile(r"(.*[\\/]openclaw)[\\/]skills[\\/]")


@dataclass(frozen=True)
class Forecast:
    files: list[ContextFile]
    skills: list[Skill]
    listings: list[Listing]


class Agent:
    def __init__(self, install: Install, name: str, session: Session) -> None:
        """Of `session`, only paths are used: they tell where the install and its package were."""
        self.install, self.id, self._session = install, name, session
        self.generation, self.disk = install.generation, install.disk
        self.settings = install.entries.get(name, {})
        self._setups = install.shared_rows(
            "workspace_setup_state", "workspace_path, bootstrap_seeded_at, setup_completed_at"
        )
        self.paths = self._relocate()
        self.forecast = cache(self._forecast)
        self.read = cache(self._read)
        self._skills = cache(self._list_skills)

    def setting(self, *keys: str) -> Any:
        """The agent's own value, where this generation has such a thing, else the default."""
        own = at(self.settings, *keys) if self.generation.per_agent_settings else None
        return at(self.install.config.values, "agents", "defaults", *keys) if own is None else own

    @cached_property
    def caps(self) -> Caps:
        rules = self.generation.files
        return Caps(
            count_at(self.setting("bootstrapMaxChars")) or rules.file_cap,
            count_at(self.setting("bootstrapTotalMaxChars")) or rules.total_cap,
            rules.lower_caps,
        )

    @cached_property
    def model(self) -> str:
        chosen = self.settings.get("model") or self.setting("model")
        return text_at(chosen) or text_at(chosen, "primary")

    @cached_property
    def context_tokens(self) -> int | None:
        provider, _, name = self.model.partition("/")
        models = list_at(self.install.config.values, "models", "providers", provider, "models")
        model = next((model for model in models if at(model, "id") == name), None)
        return count_at(model, "contextTokens") or count_at(model, "contextWindow")

    @cached_property
    def package(self) -> Path | None:
        locations = (listing.location for listing in parse_list(self._session.skills_prompt))
        hints = {found[1] for place in locations if (found := _BUNDLED_LOCATION.match(place))}
        return self.install.package([self.paths.local(self.paths.expand(hint)) for hint in hints])

    @cached_property
    def workspace(self) -> Workspace:
        chosen = self.install.target.workspace
        path = chosen or self._workspace_path()
        local = chosen or self.paths.local(path)
        return Workspace(path, local, self.generation.files, self.disk, self.package)

    def _relocate(self) -> Relocation:
        set_up = [recorded_path(row[0]) for row in self._setups if text_at(row[0])]
        clues = [self._session.workspace] if self._session.workspace else set_up
        return relocate(self.install.state, self.install.target.home, clues, self.disk)

    def _workspace_path(self) -> PurePath:
        paths, config = self.paths, self.install.config
        if own := text_at(self.settings, "workspace"):
            return paths.expand(own)
        common = text_at(config.values, "agents", "defaults", "workspace")
        in_state = self.generation.workspaces_in_state
        named = paths.state / f"workspace-{self.id}"
        if common and in_state:
            named = paths.expand(common) / self.id
        # Among several agents, a 2026.9 Gateway can treat the default one like any other.
        if self.id != self.install.default_agent or self._session.workspace == named:
            return named
        if common:
            return paths.expand(common)
        if in_state:
            chosen = config.variables.get("OPENCLAW_WORKSPACE_DIR")
            return paths.expand(chosen) if chosen else paths.state / "workspace"
        profile = paths.state.name.removeprefix(".openclaw") if paths.state.name[:1] == "." else ""
        return paths.home / ".openclaw" / f"workspace{profile}"

    def _setup(self) -> Setup:
        workspace = self.workspace
        saved = self.install.manifest(workspace.local / ".openclaw" / "workspace-state.json")
        in_file = (saved.get("bootstrapSeededAt"), saved.get("onboardingCompletedAt"))
        rows = (row[1:] for row in self._setups if row[0] == str(workspace.path))
        seeded, completed = next(rows, in_file)
        return Setup(
            seeded=bool(seeded),
            completed=bool(completed),
            skipped=self.setting("skipBootstrap") is True,
            skipped_files=frozenset(words_at(self.setting("skipOptionalBootstrapFiles"))),
        )

    def _read(self, name: str, path: str) -> Source:
        known = (source for source in self.workspace.found.values() if source.path == path)
        place = recorded_path(path)
        return next(known, None) or read_source(
            name, place, self.paths.local(place), self.generation.files, self.disk
        )

    def _forecast(self, kind: SessionKind, folder: PurePath | None = None) -> Forecast:
        rules = self.generation.files
        if not rules.reads_session_folder or folder == self.workspace.path:
            folder = None
        memory = text_at(self.install.config.values, "plugins", "slots", "memory") or "memory-core"
        vetting = memory != "none" and self.install.plugin_is_on(memory, usually=True)
        sources, others = self.workspace.select(kind, self._setup(), memory_plugin=vetting)
        if folder:
            project_rules = self.read("AGENTS.md", str(folder / "AGENTS.md"))
            if project_rules.content is not None or project_rules.refusal:
                sources.append(project_rules)
        if self.setting("contextInjection") == "never":
            others += [ContextFile(source, left_out="injection_off") for source in sources]
            sources = []
        # Most session folders have no skills, and then share one search.
        roots = folder_roots(folder, self.paths, "session") if folder else []
        has_skills = any(self.disk.is_folder(root.local) for root in roots)
        skills, listings = self._skills(folder if has_skills else None)
        return Forecast([*predict_files(sources, rules, self.caps), *others], skills, listings)

    def _list_skills(self, folder: PurePath | None) -> tuple[list[Skill], list[Listing]]:
        rules, config, paths = self.generation.skills, self.install.config, self.paths
        roots = [
            *(folder_roots(folder, paths, "session") if folder else []),
            *shared_roots(self.install, self.id, paths, self.package),
            *folder_roots(self.workspace.path, paths, "workspace"),
        ]
        targets = words_at(config.values, "skills", "load", "allowSymlinkTargets")
        only = self.settings.get("skills", self.setting("skills"))
        skills = SkillSearch(
            rules,
            config,
            self.disk,
            allowed_link_targets=[paths.local(paths.expand(path)).resolve() for path in targets],
            only=None if only is None else words_at(only),
        ).search(list({root.local: root for root in roots}.values()))
        eligible = [
            Listing(skill.name, skill.description, paths.abbreviate(skill.path))
            for skill in skills
            if skill.path and not skill.absent
        ]
        if rules.sorted_by_name:
            eligible.sort(key=lambda listing: js.collation_key(listing.name))
        most = count_at(config.values, "skills", "limits", "maxSkillsInPrompt")
        caps = (
            count_at(self.settings, "skillsLimits", "maxSkillsPromptChars"),
            count_at(config.values, "skills", "limits", "maxSkillsPromptChars"),
            rules.list_cap,
        )
        listings = fit_list(
            tuple(eligible),
            rules,
            most=150 if most is None else most,
            cap=next(cap for cap in caps if cap is not None),
            context_tokens=self.context_tokens or _USUAL_CONTEXT_TOKENS,
        )
        listed = {listing.name for listing in listings}
        skills = [s if s.absent or s.name in listed else s.without("list_limit") for s in skills]
        return skills, listings
