"""How a repository is set up and tested: from its settings, and else from its layout."""

from dataclasses import replace
from typing import Any

from clawline_agent_runner.layouts import PYTHON_TOOL, Layout, read_tree, recognise
from clawline_shared.contracts.evidence import Limits, Project
from clawline_shared.errors import ClawlineError
from clawline_shared.mirror import Mirror
from clawline_shared.path_kinds import MANIFESTS, PROJECT_FILE
from clawline_shared.project_file import OutsideFile, parse_project_file, refusal
from clawline_shared.registry import Registration


async def read_project(
    mirror: Mirror,
    commit: str,
    outside: Registration | None,
    *,
    folder: str = "",
    test_command: str | None = None,
) -> tuple[Project, dict[str, str]]:
    """Read from the base commit, so that no agent can weaken it. Also gives each key's origin."""
    tree = await read_tree(mirror, commit, "")
    names = sorted(path for path in tree.paths if path.lower() == PROJECT_FILE)
    committed = parse_project_file((names and await mirror.read(commit, names[0])) or b"")
    layers = {
        PROJECT_FILE: {key: getattr(committed, key) for key in committed.model_fields_set},
        str(outside and outside.file): _given(outside.settings) if outside else {},
        "--test-command": {"test": test_command} if test_command else {},
    }
    values: dict[str, Any] = {}
    for layer in layers.values():
        for key, value in layer.items():
            values[key] = values.get(key, {}) | value if isinstance(value, dict) else value
    origins = {key: origin for origin, layer in layers.items() for key in layer}
    given = OutsideFile(**values, path="")

    directory = given.directory
    if not (
        outside or {"directory", "test"} & committed.model_fields_set or tree.paths & {*MANIFESTS}
    ):
        # The root is no project, but the person may have named one inside it.
        directory = replace(tree, directory=folder).above(*MANIFESTS) or ""
    if directory and not (tree := await read_tree(mirror, commit, directory)).paths:
        cause = f"directory: the commit {commit[:12]} has no folder {directory}."
        raise refusal(origins.get("directory", "--repo"), cause)
    checks = {key: getattr(given, key) for key in ("lint", "build") if getattr(given, key).strip()}
    layout = recognise(tree, given.test, checks=bool(checks))
    if not (test := given.test or (layout and layout.test)):
        place = f"in {outside.file}" if outside else "in the file that `clawline repo add` makes"
        raise ClawlineError(
            "NO_TEST_COMMAND",
            f"The repository's layout is not recognised. Set `test`, or a monorepo's `directory`, "
            f"{place} or in a committed {PROJECT_FILE}. Or give --test-command.",
        )
    shared = Project.model_fields.keys() & OutsideFile.model_fields.keys()
    project = Project(
        **{key: getattr(given, key) for key in shared - {"test", "directory"}},
        test=test,
        directory=directory,
        setup_inferred=given.setup is None,
        limits=Limits(**given.model_dump(include=set(Limits.model_fields))),
        checks=checks,
    )
    return _with_layout(project, layout), origins


async def with_inferred_setup(project: Project, mirror: Mirror, commit: str) -> Project:
    tree = await read_tree(mirror, commit, project.directory)
    return _with_layout(project, recognise(tree, project.test, checks=bool(project.checks)))


def _given(file: OutsideFile) -> dict[str, Any]:
    return {key: getattr(file, key) for key in file.model_fields_set - {"path"}}


def _with_layout(project: Project, layout: Layout | None) -> Project:
    setup = (layout and layout.setup) if project.setup_inferred else (project.setup or "").strip()
    python = bool(PYTHON_TOOL.search(f"{setup} {project.test}"))
    return project.but(
        setup=setup or None,
        python=python
        and (not project.setup_inferred or not layout or layout.toolchain == "python"),
        toolchain=layout.toolchain if layout else None,
        junit=project.junit or (layout.junit if layout else None),
    )
