"""The parsers and the cut, on inputs that nobody thought of."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from clawline_probe import javascript as js
from clawline_probe.config import load_config
from clawline_probe.disk import Disk
from clawline_probe.front_matter import FrontMatterError, read_front_matter
from clawline_probe.generations import GENERATIONS
from clawline_probe.masking import Masker
from clawline_probe.plain_text import probe_text
from clawline_probe.project_context import Source, predict_files
from clawline_probe.report import Caps
from clawline_probe.skill_list import Listing, parse_list, render_list
from clawline_probe.stores import JsonSessions
from tests.probe.generated import LINES
from tests.probe.installs import KEY, MAIN, NEW, OLD, Install, write

AWKWARD = st.sampled_from(["", "~", "/", "..", "\0", "a\nb", "C:\\x", "\ud83d", "x" * 300, "none"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | AWKWARD
JSON = st.recursive(
    SCALARS | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=6,
)
PROSE = st.lists(st.sampled_from(LINES), max_size=60).map("\n".join)
SETTINGS = [
    *("agents", "agents.list", "agents.entries", "agents.entries.main.workspace", "meta", "env"),
    *("agents.entries.main.agentDir", "agents.entries.main.skills", "agents.defaults.workspace"),
    *("agents.defaults.model", "agents.defaults.bootstrapMaxChars", "agents.defaults.sandbox"),
    *("agents.defaults.bootstrapTotalMaxChars", "meta.lastTouchedVersion", "session.store"),
    *("skills.load.extraDirs", "skills.load.allowSymlinkTargets", "skills.entries.tides"),
    *("skills.limits.maxSkillsInPrompt", "skills.limits.maxSkillsPromptChars", "env.PATH"),
    *("channels.chat", "tools.deny", "plugins.allow", "diagnostics.cacheTrace.filePath"),
]
ENTRY_FIELDS = [
    *("spawnedCwd", "chatType", "contextTokens", "sessionFile", "skillsSnapshot.prompt"),
    *("lastRunError", "totalTokens", "systemPromptReport", "systemPromptReport.workspaceDir"),
    *("systemPromptReport.generatedAt", "systemPromptReport.bootstrapMaxChars"),
    *("systemPromptReport.bootstrapTotalMaxChars", "systemPromptReport.systemPrompt.chars"),
    *("systemPromptReport.injectedWorkspaceFiles", "systemPromptReport.tools.entries"),
]


def with_value(document, path, value):
    key, _, rest = path.partition(".")
    return document | {key: with_value(document.get(key, {}), rest, value) if rest else value}


def probe_with(version, *, setting=None, field=None, value):
    with tempfile.TemporaryDirectory() as folder:
        install = Install(Path(folder), version)
        install.add_skill("tides")
        entry = install.entry(skills=["tides"])
        install.store({MAIN: with_value(entry, field, value) if field else entry})
        if setting:
            write(install.state / "openclaw.json", json.dumps(with_value({}, setting, value)))
        return [install.probe(predict=predict) for predict in (False, True)]


def assert_whole(view):
    assert view["totals"]["tokens"] == sum(row["tokens"] or 0 for row in view["breakdown"])
    assert b"Findings" in probe_text(json.loads(json.dumps(view))).encode()


@given(st.sampled_from([OLD, NEW]), st.sampled_from(SETTINGS), JSON)
def test_any_value_of_a_setting_leaves_a_whole_analysis(version, setting, value):
    if setting == "skills.load.extraDirs":  # These would rightly search beyond the test's folder.
        value = json.loads(json.dumps(value).replace('"/"', '"a"').replace('".."', '"b"'))
    for view in probe_with(version, setting=setting, value=value):
        assert_whole(view)


@given(st.sampled_from([OLD, NEW]), st.sampled_from(ENTRY_FIELDS), JSON)
def test_any_value_in_a_sessions_entry_leaves_a_whole_analysis(version, field, value):
    for view in probe_with(version, field=field, value=value):
        assert_whole(view)


@given(st.binary(max_size=30) | st.text("{}[]:,'\"/*\\\n $include1", max_size=30).map(str.encode))
def test_any_config_gives_settings_or_a_finding(source):
    with tempfile.TemporaryDirectory() as folder:
        config = load_config(write(Path(folder, "c.json"), source), Path(folder), {}, Disk())
    assert isinstance(config.values, dict)
    assert config.findings or (b"{" in source and b"}" in source)


@given(
    st.dictionaries(st.text() | AWKWARD, st.dictionaries(st.text(), JSON, max_size=3), max_size=4),
    st.sampled_from([None, 2, 4]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_index_of_sessions_json_agrees_with_a_full_parse(entries, indent, ending):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        source = json.dumps(entries, indent=indent).replace("\n", ending)
        store = JsonSessions(write(Path(folder, "sessions.json"), source), Disk(), cleanup)
        assert {key: store.entry(key) for key in store.session_keys()} == entries


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"\n:-[]{}\"'|>&*!#? \t\0a\x85", "description: ", "\n---\n"])),
    st.booleans(),
)
def test_any_front_matter_gives_fields_or_a_line_of_the_file(pieces, forgiving):
    source = f"---\n{''.join(pieces)}\n---\n"
    try:
        fields, line = read_front_matter(source, forgiving=forgiving), 1
    except FrontMatterError as error:
        fields, line = {}, error.line
    assert isinstance(fields, dict)
    assert 1 <= line <= source.count("\n")


@given(st.lists(st.builds(Listing, st.text(), st.none() | st.text(), st.text()), max_size=4))
def test_a_skills_list_reads_back_as_it_was_written(listings):
    assert parse_list(render_list(listings)) == listings


@given(st.sampled_from(GENERATIONS), PROSE, PROSE, st.integers(1, 900), st.integers(1, 1_500))
def test_files_fit_the_total_and_a_line_not_named_as_lost_is_sent(generation, a, b, cap, total):
    sources = [Source("AGENTS.md", "/a", content=a), Source("SOUL.md", "/b", content=b)]
    files = predict_files(sources, generation.files, Caps(cap, total, {}))
    assert sum(file.injected_chars for file in files) <= total
    for file in files:
        ranges = file.loss.ranges if file.loss else []
        for number, line in enumerate(file.source.content.split("\n"), 1):
            if not any(first <= number <= last for first, last in ranges):
                assert js.squeeze(line) in js.squeeze(file.block)


@given(st.lists(st.sampled_from([*LINES, KEY, "token:", "-----BEGIN PRIVATE KEY-----", "QUJD"])))
def test_masking_keeps_every_line_in_its_place(lines):
    text = "\n".join(lines)
    masked = Masker()(text)
    assert masked.count("\n") == text.count("\n")
    assert KEY not in masked
