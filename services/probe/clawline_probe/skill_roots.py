"""The folders in which OpenClaw looks for an agent's skills, from the weakest to the strongest."""

from collections.abc import Iterator
from pathlib import Path, PurePath

from clawline_probe.install import Install
from clawline_probe.loose import at, text_at, words_at
from clawline_probe.relocation import Relocation
from clawline_probe.skill_search import SkillRoot


def folder_roots(folder: PurePath, paths: Relocation, source: str) -> list[SkillRoot]:
    places = (folder / ".agents" / "skills", folder / "skills")
    return [SkillRoot(source, place, paths.local(place)) for place in places]


def shared_roots(
    install: Install, agent: str, paths: Relocation, package: Path | None
) -> Iterator[SkillRoot]:
    """All but the workspace's own."""
    rules, config = install.generation.skills, install.config.values

    def root(source: str, path: PurePath) -> SkillRoot:
        return SkillRoot(source, path, paths.local(path))

    for folder in words_at(config, "skills", "load", "extraDirs"):
        yield root("extra", paths.expand(folder))
    links = paths.state / "plugin-skills" if rules.links_plugin_skills else None
    for folder_of_plugin in _plugin_skill_folders(install, package):
        yield SkillRoot("plugin", folder_of_plugin, folder_of_plugin, links)
    if package:
        yield SkillRoot("bundled", package / "skills", package / "skills")
    if rules.custodian_and_workshop:
        custodian = text_at(config, "agents", "defaults", "systemAgent", "agentId")
        if package and agent == (custodian or install.default_agent):
            yield SkillRoot("bundled", package / "custodian-skills", package / "custodian-skills")
        yield root("workshop", paths.state / "agents" / agent / "agent" / "workshop-skills")
    yield root("managed", paths.state / "skills")
    if paths.state == paths.home / ".openclaw" or not rules.personal_needs_default_state:
        yield root("personal", paths.home / ".agents" / "skills")


def _plugin_skill_folders(install: Install, package: Path | None) -> Iterator[Path]:
    disk, installed = install.disk, install.state / "extensions"
    if at(install.config.values, "plugins", "enabled") is False:
        return
    homes = [package / install.generation.skills.plugins_folder] if package else []
    for home in [*homes, installed]:
        for name in disk.names(home):
            if home != installed and not disk.is_folder(home / name / "skills"):
                continue
            manifest = install.manifest(home / name / "openclaw.plugin.json")
            usually = home == installed or manifest.get("enabledByDefault") is True
            if install.plugin_is_on(text_at(manifest, "id") or name, usually=usually):
                folders = words_at(manifest, "skills")
                yield from (home / name / folder.removeprefix("./") for folder in folders)
    # A plugin from npm lies elsewhere, but 2026.9 has linked its skills here.
    links = install.state / "plugin-skills"
    for name in disk.names(links):
        if disk.is_folder(links / name):
            target = (links / name).resolve()
            if not any(target.is_relative_to(home.resolve()) for home in [*homes, installed]):
                yield target
