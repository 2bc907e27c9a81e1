"""What each language's tools need in order to use the cache, and to work with no network."""

from collections.abc import Mapping

from clawline_shared.contracts.evidence import Project, Toolchain
from clawline_shared.settings import Settings
from clawline_test_runner.sandbox import DEPENDENCIES, HOME_INSIDE

_IMAGES: dict[Toolchain | None, str] = {
    "node": "node:24-bookworm",
    "go": "golang:1-bookworm",
    "rust": "rust:1-bookworm",
    "maven": "maven:3-eclipse-temurin-21",
}
_EVERYWHERE = {
    "HOME": HOME_INSIDE,
    "USER": "sandbox",
    "LANG": "C.UTF-8",
    "CI": "true",
    "NO_COLOR": "1",
    "CLAWLINE_DEPS": DEPENDENCIES,
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    # Java takes the home from /etc/passwd.
    "MAVEN_OPTS": f"-Duser.home={HOME_INSIDE}",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}
_CACHE: dict[Toolchain | None, dict[str, str]] = {
    "python": {
        "VIRTUAL_ENV": f"{DEPENDENCIES}/venv",
        "UV_PROJECT_ENVIRONMENT": f"{DEPENDENCIES}/venv",
        # Not a Python that uv would download into a home that does not last.
        "UV_PYTHON": f"{DEPENDENCIES}/venv/bin/python",
        "UV_LINK_MODE": "copy",
        "POETRY_KEYRING_ENABLED": "false",
    },
    "go": {"GOMODCACHE": f"{DEPENDENCIES}/go", "GOFLAGS": "-modcacherw"},
    "rust": {"CARGO_HOME": f"{DEPENDENCIES}/cargo"},
    "maven": {"MAVEN_OPTS": f"-Dmaven.repo.local={DEPENDENCIES}/maven"},
}
OFFLINE = {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true", "UV_NO_SYNC": "1", "MAVEN_ARGS": "-o"}
# These hold lists of options, to which each layer adds its own.
_OPTIONS = ("PYTEST_ADDOPTS", "NODE_OPTIONS", "MAVEN_OPTS", "MAVEN_ARGS", "GOFLAGS")


def variables(project: Project, *more: Mapping[str, str]) -> dict[str, str]:
    cache = _CACHE.get(project.toolchain, {}) if project.setup else {}
    merged: dict[str, str] = {}
    for layer in (_EVERYWHERE, cache, project.variables, *more):
        for name, value in layer.items():
            adds = name in _OPTIONS and name in merged
            merged[name] = f"{merged[name]} {value}" if adds else value
    return merged


def image_of(project: Project, settings: Settings) -> str:
    chosen = "sandbox_image" in settings.model_fields_set
    usual = None if chosen else _IMAGES.get(project.toolchain)
    return project.image or usual or settings.sandbox_image
