"""Every command, option, setting, file and link that the manual names exists."""

import functools
import re
import subprocess
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
import typer
import yaml

from clawline.main import app
from clawline_agent_runner.openclaw.routes import routes
from clawline_shared.errors import ClawlineError
from clawline_shared.project_file import OutsideFile, validate
from clawline_shared.settings import Settings, load_settings, variable_name
from tests.docs.pages import BLOCKS, PAGES, Page, simple_commands
from tests.support.components import ROOT

CLI = typer.main.get_command(app)
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
_FOLDERS = "benchmarks cli deploy docs examples schemas scripts services shared tests"
FOLDERS = tuple(f"{name}/" for name in _FOLDERS.split())
PLACEHOLDER = re.compile(r"[A-Z_]+|\[.*|.*\]|…")

each_page = pytest.mark.parametrize("page", PAGES, ids=str)


def blocks(wanted):
    return pytest.mark.parametrize("block", list(filter(wanted, BLOCKS)), ids=lambda b: b.place)


def every_command(command=CLI, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*path, name))


@functools.cache
def source():
    """All that is neither a doc nor a test."""
    paths = ["*", ":!*.md", ":!tests", ":!*.png", ":!*.sieve"]
    listing = ["git", "-C", ROOT, "ls-files", "-co", "--exclude-standard", "--", *paths]
    files = (ROOT / name for name in subprocess.check_output(listing, text=True).splitlines())
    return "\n".join(file.read_text("utf-8") for file in files if file.is_file())


def parse(words, *, whole, command=CLI, parent=None):
    """By the real parser and types, with nothing run. Running text may leave arguments out."""
    context = typer.Context(command, parent, **command.context_settings)
    given, rest, _ = command.make_parser(context).parse_args(list(words))
    for parameter in command.params:
        value = given.get(parameter.name)
        values = value if isinstance(value, list | tuple) else [value]
        stands_in = any(isinstance(v, str) and PLACEHOLDER.fullmatch(v) for v in values)
        # A callback would act, as that of --install-completion does.
        if not (parameter.callback or stands_in) and (value or (whole and parameter.required)):
            parameter.process_value(context, value)
    if rest and hasattr(command, "commands") and not PLACEHOLDER.fullmatch(rest[0]):
        _, inner, rest = command.resolve_command(context, rest)
        return parse(rest, whole=whole, command=inner, parent=context)
    assert not rest or hasattr(command, "commands"), f"nothing takes {rest}"
    return None


def check_compose(words, *, whole):
    profiles = {name for service in COMPOSE.values() for name in service.get("profiles", [])}
    while words[0].startswith("--"):
        assert words[0] != "--profile" or words[1] in profiles
        words = words[2:]
    if words[0] in ("run", "exec", "logs", "kill"):
        at = next(i for i, word in enumerate(words) if i and word.islower() and word[0] != "-")
        assert words[at] in COMPOSE
        if words[0] == "run":
            parse(words[at + 1 :], whole=whole)


def check_line(line, *, whole):
    for words in simple_commands(line):
        if words[0] == "alias":
            check_line(words[1].partition("=")[2], whole=False)
        elif words[0] == "clawline":
            parse(words[1:], whole=whole)
        elif words[:2] == ["docker", "compose"] and words[2:]:
            check_compose(words[2:], whole=whole)
        # A path in a command for Clawline is in the reader's repository.
        for word in words if words[0] != "clawline" else []:
            if word.startswith(FOLDERS) and re.fullmatch(r"[\w./-]+", word):
                assert (ROOT / word).exists(), word


@blocks(lambda block: block.is_shell)
def test_a_shell_block_parses(block):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for line in block.commands:
        check_line(line, whole=True)


@each_page
def test_commands_and_files_in_running_text_exist(page):
    for span in page.spans:
        first, _, rest = span.partition(" ")
        if span.startswith(("clawline ", "docker compose ", *FOLDERS)):
            check_line(span, whole=False)
        # The name alone may be another program's, as in `node --test`.
        elif first in CLI.commands.keys() - {"node"} and " --" in f" {rest}":
            check_line(f"clawline {span}", whole=False)


@each_page
def test_options_in_running_text_exist(page):
    options = {o for _, command in every_command() for each in command.params for o in each.opts}
    for option in {span.split()[0] for span in page.spans if re.match(r"--\w", span)} - options:
        # Compose's own, or that of one of the scripts.
        assert option in ("--build", "--help") or re.search(rf"{option}(?![\w-])", source())


def test_every_command_is_in_the_manual():
    spans = [f"{span} " for page in PAGES for span in page.spans if page.path.parent != ROOT]
    for path, command in every_command():
        if path and not hasattr(command, "commands"):
            assert any(span.startswith(f"{' '.join(path)} ") for span in spans), path


@each_page
def test_variables_exist(page):
    pattern = r"\b(?:CLAWLINE|OPENCLAW|MONITOR|STACK)_[A-Z0-9_]*"
    known = {*map(variable_name, Settings.model_fields), *re.findall(pattern, source())}
    for name in set(re.findall(pattern, page.text)) - known:
        if name.endswith("_"):  # As in OPENCLAW_LLM_<X>.
            assert any(each.startswith(name) for each in known), name
        else:
            assert name.startswith(("OPENCLAW_LLM_", "OPENCLAW_AGENT_")), name
            # It refuses a name that it does not know, before it misses a model.
            with pytest.raises(ClawlineError, match="No model is set up"):
                routes({name: "a/b"})


@blocks(lambda block: block.is_settings)
def test_a_block_of_settings_loads(block, tmp_path):
    (tmp_path / ".env").write_text(block.text)
    assert routes({"OPENCLAW_LLM_MODEL": "a/b"} | load_settings(tmp_path).variables())


@blocks(lambda block: block.language == "toml")
def test_a_block_of_a_repositorys_settings_loads(block):
    assert validate(OutsideFile, {"path": "."} | tomllib.loads(block.text), block.place)


@each_page
def test_links_and_anchors_resolve(page):
    for link in (each for each in map(urlsplit, page.links) if not each.scheme):
        target = page.path.parent / unquote(link.path) if link.path else page.path
        assert target.exists(), link.geturl()
        assert not link.fragment or unquote(link.fragment) in Page(target).anchors, link.geturl()


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in Page(ROOT / "README.md").links}
    assert {page.path for page in PAGES} - listed == {ROOT / "README.md"}
