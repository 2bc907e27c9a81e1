"""Installing and uninstalling: each is worked out in memory, and written only by `apply`."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from clawline_agent_runner.installer import plan, program, wanted
from clawline_agent_runner.installer.config_files import KeyPath, value_at
from clawline_agent_runner.installer.plan import Item
from clawline_agent_runner.openclaw.config import state_folder
from clawline_agent_runner.openclaw.routes import GENERIC_PROVIDER, routes
from clawline_shared.contracts.core import Agent, Record
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.settings import Settings

_WATCHED_FROM_BYTES = 512
_KEEPS_DUTIES = "your only agent keeps its duties, as OpenClaw arranges for a second agent"


class Added(Record):
    path: tuple[str, ...]
    value: Any
    # The value is one item of the array at `path`.
    is_item: bool = False
    for_sole_agent: bool = False


class Receipt(Record):
    """The Gateway-wide keys that install added, and the objects that it made to hold keys."""

    added: list[Added] = []
    containers: list[tuple[str, ...]] = []


class Installation:
    def __init__(self, settings: Settings, agents: Sequence[Agent] = tuple(Agent)) -> None:
        self.config = plan.open_config(settings)
        self.items: list[Item] = []
        self._settings = settings
        self._agents = agents
        name = hashlib.sha256(bytes(self.config.root)).hexdigest()[:12]
        self._receipt_file = settings.layout.control / f"installed-{name}.json"
        known = self._receipt_file.exists()
        self._receipt = Receipt.model_validate_json(
            self._receipt_file.read_bytes() if known else "{}"
        )

    @property
    def conflicts(self) -> list[Item]:
        return [item for item in self.items if item.action == "CONFLICT"]

    @property
    def has_changes(self) -> bool:
        return any(item.action != "KEEP" for item in self.items)

    def install(self) -> "Installation":
        before, ours = self.config.values, {each.path for each in self._receipt.added}
        self.items = plan.compare(self._settings, before, self._agents, ours)
        if self.conflicts:
            return self
        for item in self.items:
            for path, value in item.keys.items():
                self._set(path, value)
                if item.name not in self._agents:
                    self._note(Added(path=path, value=value))
        expands = bool(self._settings.gateway_url) and not plan.has_owners(before)
        if self.config.changed and (expands or self._names_a_known_model()):
            self._rehearse(before, expands=expands)
            self.items += plan.obstacles(self.config.values, self._agents)
        return self

    def uninstall(self) -> "Installation":
        """An agent's sessions stay in OpenClaw's state, and its workspace in Clawline's home."""
        for agent in self._agents:
            if plan.is_ours(agent, self._settings, self.config.values):
                self.items.append(Item("REMOVE", agent))
                self._set(wanted.entry_path(agent), None)
                self._set(wanted.provider_path(agent), None)
        if any(plan.is_ours(agent, self._settings, self.config.values) for agent in Agent):
            return self
        several = len(value_at(self.config.values, ("agents", "entries")) or {}) > 1
        changed = any(
            each.for_sole_agent and not self._stands(each) for each in self._receipt.added
        )
        for added in reversed(self._receipt.added):
            name = ".".join(added.path)
            if not self._stands(added) or (added.for_sole_agent and (several or changed)):
                self.items.append(Item("KEEP", name, "you have changed it, or built on it"))
            else:
                self.items.append(Item("REMOVE", name))
                self.config.remove(added.path, added.value if added.is_item else None)
        for path in sorted(self._receipt.containers, key=len, reverse=True):
            if value_at(self.config.values, path) == {}:
                self.config.remove(path)
        self._receipt = Receipt()
        return self

    def apply(self) -> Path | None:
        """Write and validate, and give the folder of the backup. On failure, all is put back."""
        if self.conflicts:
            first = self.conflicts[0]
            raise ClawlineError("CONFLICT", f"Nothing was changed. {first.name}: {first.why}.")
        edited = self.config.changed
        files = {path: text.encode() for item in self.items for path, text in item.files.items()}
        if edited:
            # First, so that a crash leaves no key that uninstall does not know of.
            files = {
                self._receipt_file: self._receipt.model_dump_json().encode(),
                **files,
                **edited,
            }
        earlier = {path: _bytes_of(path) for path in files}
        if any((earlier[path] or b"") != self.config.saved[path] for path in edited):
            raise ClawlineError("CONFIG_CHANGED", "The config changed meanwhile. Run this again.")
        backup = self._back_up() if edited and any(self.config.saved.values()) else None
        try:
            for path, data in files.items():
                if path == self.config.root:
                    self._shrink_in_steps(data)
                _write(path, data)
            if edited:
                program.validate(self._settings)
        except BaseException:
            for path, old in earlier.items():
                if old != _bytes_of(path):
                    path.unlink() if old is None else _write(path, old)
            raise
        return backup

    def unset_variables(self) -> list[str]:
        """Keys that the config refers to, and that OpenClaw's own files do not define."""
        if not self._settings.gateway_url:
            return []
        routed = routes(self._settings.variables())
        needed = {routed[agent].api_key_env for agent in self._agents if routed[agent].base_url}
        inline = value_at(self.config.values, ["env"]) or {}
        saved = dotenv_values(
            state_folder(self._settings) / ".env", interpolate=False, encoding="utf-8-sig"
        )
        return sorted(needed - {*inline, *inline.get("vars", {}), *saved})

    def _names_a_known_model(self) -> bool:
        entries = (
            item.keys.get(wanted.entry_path(agent)) for agent in Agent for item in self.items
        )
        return any(
            not entry["model"]["primary"].startswith(GENERIC_PROVIDER) for entry in entries if entry
        )

    def _rehearse(self, before: dict[str, Any], *, expands: bool) -> None:
        patch = _patch(before, self.config.values)
        if expands:
            patch["agents"] = patch.get("agents", {}) | {"ownership": "explicit"}
        written = program.rehearse(self._settings, before, patch)
        written.pop("meta", None)
        for added in list(_additions(self.config.values, written, ())) if expands else ():
            self.items.append(Item("ADD", ".".join(added.path), _KEEPS_DUTIES))
            self._note(added)
            (self.config.append if added.is_item else self._set)(added.path, added.value)

    def _set(self, path: KeyPath, value: Any) -> None:
        if value is not None:
            parents = [tuple(path[:depth]) for depth in range(1, len(path))]
            made = [each for each in parents if value_at(self.config.values, each) is None]
            self._receipt = self._receipt.but(containers=[*self._receipt.containers, *made])
            self.config.set(path, value)
        elif value_at(self.config.values, path) is not None:
            self.config.remove(path)

    def _note(self, added: Added) -> None:
        others = [each for each in self._receipt.added if each.is_item or each.path != added.path]
        self._receipt = self._receipt.but(added=[*others, added])

    def _stands(self, added: Added) -> bool:
        found = value_at(self.config.values, added.path)
        return added.value in (found or []) if added.is_item else bool(found == added.value)

    def _shrink_in_steps(self, data: bytes) -> None:
        """OpenClaw takes a config of under half the size that it last saw for damaged, and would
        from then on replace it with its own backup. So it is shown each halving, padded."""
        size = len(self.config.saved[self.config.root])
        while size >= _WATCHED_FROM_BYTES and (size := (size + 1) // 2) > len(data):
            _write(self.config.root, data.ljust(size))
            program.observe(self._settings)

    def _back_up(self) -> Path:
        folder = self._settings.layout.control / "config-snapshots"
        folder /= datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        for path, data in self.config.saved.items():
            write_atomically(folder / path.relative_to(self.config.root.parent), data)
        return folder


def _patch(before: Any, after: dict[str, Any]) -> dict[str, Any]:
    """In OpenClaw's form: objects merge, and null deletes."""
    changed = {
        key: _patch(before[key], value)
        if isinstance(value, dict) and isinstance(before.get(key), dict)
        else value
        for key, value in after.items()
        if before.get(key) != value
    }
    return dict.fromkeys(before.keys() - after.keys()) | changed


def _additions(ours: Any, theirs: Any, path: tuple[str, ...]) -> Iterator[Added]:
    if ours is None:
        yield Added(path=path, value=theirs, for_sole_agent=True)
    elif isinstance(ours, dict) and isinstance(theirs, dict):
        for key, value in theirs.items():
            yield from _additions(ours.get(key), value, (*path, key))
    elif isinstance(ours, list) and isinstance(theirs, list):
        for item in theirs[len(ours) :]:
            yield Added(path=path, value=item, is_item=True, for_sole_agent=True)


def _bytes_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _write(path: Path, data: bytes) -> None:
    """The file keeps its mode and, when root writes it, its owner."""
    status = path.stat() if path.exists() else None
    write_atomically(path, data)
    if status:
        path.chmod(status.st_mode)
        if path.stat().st_uid != status.st_uid:
            shutil.chown(path, status.st_uid, status.st_gid)
