"""Finding an OpenClaw install: its state, config, version, package and agents."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from clawline_probe.config import load_config
from clawline_probe.database import Database
from clawline_probe.disk import Disk
from clawline_probe.findings import Finding
from clawline_probe.generations import MARCH, SEPTEMBER, is_known, nearest_generation, release
from clawline_probe.loose import at, list_at, record, table_at, text_at, words_at
from clawline_probe.relocation import is_usual_state
from clawline_probe.stores import JsonSessions, ListedSessions, SessionStore, SqliteSessions
from clawline_shared.errors import ClawlineError

_MANIFEST_BYTES = 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Target:
    """Which install to read. `environment` stands for the Gateway's own."""

    state_dir: Path | None = None
    profile: str | None = None
    # Workspace files alone, as in a repository's CI.
    workspace: Path | None = None
    version: str | None = None
    gateway_url: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def home(self) -> Path:
        if chosen := self.environment.get("OPENCLAW_HOME"):
            return Path(chosen).expanduser().resolve()
        if self.state_dir and is_usual_state(self.state):
            return self.state.parent
        return Path(self.environment.get("HOME") or Path.home())

    @property
    def state(self) -> Path:
        named = None if self.profile else self.environment.get("OPENCLAW_STATE_DIR")
        if chosen := self.state_dir or named:
            return Path(chosen).expanduser().resolve()
        profile = self.profile or self.environment.get("OPENCLAW_PROFILE", "default")
        return self.home / (".openclaw" if profile == "default" else f".openclaw-{profile}")

    @property
    def config_path(self) -> Path:
        chosen_here = self.state_dir or self.profile
        named = None if chosen_here else self.environment.get("OPENCLAW_CONFIG_PATH")
        return Path(named).expanduser().resolve() if named else self.state / "openclaw.json"


def agent_id(name: str) -> str:
    """As OpenClaw spells it in keys and folder names."""
    return re.sub(r"[^a-z0-9_-]+", "-", name.strip().lower()).strip("-")[:64] or "main"


class Install:
    """Whatever cannot be read becomes one of `findings`, and the rest is still there."""

    def __init__(self, target: Target, disk: Disk, cleanup: ExitStack) -> None:
        self.target, self.disk, self._cleanup = target, disk, cleanup
        self.state = target.state
        self.config = load_config(target.config_path, self.state, target.environment, disk)
        self.findings = list(self.config.findings)
        if not disk.is_folder(self.state) and not target.workspace:
            self.findings.append(Finding("STATE_MISSING", {"path": str(self.state)}))
        self._stores: dict[str, SessionStore] = {}
        self._shared = self._open_database(self.state / "state" / "openclaw.sqlite")
        self._identify()

    @cached_property
    def entries(self) -> dict[str, dict[str, Any]]:
        """Each configured agent's own settings."""
        listed = {text_at(one, "id"): one for one in list_at(self.config.values, "agents", "list")}
        named = table_at(self.config.values, "agents", "entries") or listed or {"main": {}}
        return {agent_id(name): table_at(entry) for name, entry in named.items()}

    @cached_property
    def agent_ids(self) -> list[str]:
        """The configured ones, then any that only left sessions behind."""
        folder = self.state / "agents"
        former = [
            name
            for name in self.disk.names(folder)
            if self.disk.is_file(folder / name / "agent" / "openclaw-agent.sqlite")
            or self.disk.is_file(folder / name / "sessions" / "sessions.json")
        ]
        configured = sorted(self.entries, key=lambda name: name != self.default_agent)
        return list(dict.fromkeys([*configured, *former]))

    @cached_property
    def default_agent(self) -> str | None:
        if len(self.entries) > 1 and at(self.config.values, "agents", "ownership") == "explicit":
            return None
        marked = (name for name, entry in self.entries.items() if entry.get("default") is True)
        return next(marked, next(iter(self.entries)))

    def plugin_is_on(self, plugin: str, *, usually: bool) -> bool:
        plugins = at(self.config.values, "plugins")
        allowed, chosen = words_at(plugins, "allow"), at(plugins, "entries", plugin, "enabled")
        if at(plugins, "enabled") is False or plugin in words_at(plugins, "deny"):
            return False
        return (not allowed or plugin in allowed) and (usually if chosen is None else bool(chosen))

    def store(self, agent: str) -> SessionStore:
        if agent not in self._stores:
            self._stores[agent] = self._open_store(agent)
        return self._stores[agent]

    def store_path(self, agent: str) -> Path:
        database, legacy = self._store_paths(agent)
        return database if self.disk.status(database) else legacy

    def shared_rows(self, table: str, columns: str) -> list[Any]:
        try:
            return self._shared.rows(table, columns) if self._shared else []
        except ClawlineError as error:
            self.unreadable(self.state / "state" / "openclaw.sqlite", error)
            return []

    def unreadable(self, path: Path, error: ClawlineError) -> None:
        finding = Finding(error.code, {"name": path.name, "cause": error.message}, str(path))
        if finding not in self.findings:
            self.findings.append(finding)

    def package(self, hints: list[Path]) -> Path | None:
        """The `openclaw` package of this version, which has the bundled skills and templates."""
        for folder in [*hints, *self._packages_on_path()]:
            version = self._package_version(folder)
            if version and release(version) == release(self.version or self.generation.name):
                return folder
        return None

    def _packages_on_path(self) -> list[Path]:
        found = self.disk.program("openclaw", self.config.variables.get("PATH", ""))
        if not found:
            return []
        # A link to the package's script, or on Windows a shim beside `node_modules`.
        return [Path(found).resolve().parent, Path(found).parent / "node_modules" / "openclaw"]

    def _package_version(self, folder: Path) -> str | None:
        manifest = self.manifest(folder / "package.json")
        return text_at(manifest, "version") if manifest.get("name") == "openclaw" else None

    def manifest(self, path: Path) -> dict[str, Any]:
        try:
            return record(self.disk.read(path, _MANIFEST_BYTES))
        except OSError:
            return {}

    def _identify(self) -> None:
        stores = [self.store_path(agent) for agent in self.agent_ids]
        layouts = {path.suffix for path in stores if self.disk.status(path)}
        stamped = next((row[0] for row in self.shared_rows("schema_meta", "app_version")), None)
        touched = text_at(self.config.values, "meta", "lastTouchedVersion")
        self.version: str | None = self.target.version or text_at(stamped) or touched or None
        if not self.version and not layouts:
            versions = map(self._package_version, self._packages_on_path())
            self.version = next(filter(None, versions), None)
        if self.version:
            self.generation = nearest_generation(self.version)
        else:
            self.generation = MARCH if layouts == {".json"} else SEPTEMBER
        rules = {"rules": self.generation.name}
        if not self.version and not layouts:
            self.findings.append(Finding("VERSION_ASSUMED", rules))
        if self.version and not is_known(self.version):
            self.findings.append(Finding("VERSION_UNKNOWN", rules | {"version": self.version}))

    def _store_paths(self, agent: str) -> tuple[Path, Path]:
        folder = self.state / "agents" / agent
        database = folder / "agent" / "openclaw-agent.sqlite"
        legacy = folder / "sessions" / "sessions.json"
        if elsewhere := text_at(self.entries.get(agent), "agentDir"):
            database = self._configured(elsewhere, database.name, database)
        if elsewhere := text_at(self.config.values, "session", "store"):
            legacy = self._configured(elsewhere.replace("{agentId}", agent), "", legacy)
        return database, legacy

    def _configured(self, setting: str, name: str, usual: Path) -> Path:
        """The usual place comes first: in a copy, the setting still names the original."""
        path = self.target.home / setting.removeprefix("~/") / name
        return path if self.disk.status(path) and not self.disk.status(usual) else usual

    def _open_database(self, path: Path) -> Database | None:
        try:
            return Database(path, self.disk, self._cleanup) if self.disk.status(path) else None
        except ClawlineError as error:
            self.unreadable(path, error)
            return None

    def _open_store(self, agent: str) -> SessionStore:
        path, legacy = self._store_paths(agent)
        database = self._open_database(path)
        if database and "session_nodes" in database.tables:
            return SqliteSessions(database)
        try:
            if self.disk.is_file(legacy):
                return JsonSessions(legacy, self.disk, self._cleanup)
        except ClawlineError as error:
            self.unreadable(legacy, error)
            return ListedSessions()
        if database:
            self.unreadable(path, ClawlineError("STORE_UNREADABLE", "no table session_nodes"))
        return ListedSessions()
