"""Finding an install, reading its config and stores, and what is said when that fails."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest
import zstandard

from clawline_probe.config import load_config
from clawline_probe.database import Database
from clawline_probe.disk import Disk
from clawline_probe.install import Target
from clawline_probe.probing import Probe
from clawline_probe.selection import Selection
from clawline_probe.views import probe_view
from clawline_shared.errors import ClawlineError
from tests.probe.installs import (
    FILES,
    MAIN,
    codes,
    command,
    file_row,
    finding,
    fingerprint_tree,
    user_environment,
    write,
)
from tests.support.components import program


def config_of(folder, source, **environment):
    return load_config(write(folder / "openclaw.json", source), folder, environment, Disk())


def view_of(**target):
    return probe_view(Probe(Target(**target)).harness(Selection()))


def test_config_is_json5_as_an_editor_on_windows_saves_it(tmp_path):
    config = config_of(tmp_path, "\ufeff// note\r\n{a: 'x', /* why */ b: [0x10,],}\r\n")
    assert (config.values, config.findings) == ({"a": "x", "b": [16]}, [])


def test_includes_merge_in_order_and_sibling_keys_win(tmp_path):
    write(tmp_path / "parts/a.json5", "{x: 1, y: 1, list: [1], deep: {$include: './c.json5'}}")
    write(tmp_path / "parts/b.json5", "{x: 2, y: 2, list: [2]}")
    write(tmp_path / "parts/c.json5", "{z: 3}")
    config = config_of(tmp_path, "{$include: ['parts/a.json5', 'parts/b.json5'], y: 9}")
    assert config.values == {"x": 2, "y": 9, "list": [1, 2], "deep": {"z": 3}}


@pytest.mark.parametrize(
    ("include", "cause"),
    [
        ("'../outside.json'", "outside the config's folder"),
        ("'openclaw.json'", "includes itself"),
        ("'absent.json'", "No such file"),
        ("7", "takes a path"),
    ],
)
def test_a_bad_include_is_named_and_the_other_settings_count(tmp_path, include, cause):
    write(tmp_path / "outside.json", "{x: 1}")
    config = config_of(tmp_path / "state", f"{{a: {{$include: {include}}}, b: 2}}")
    (fault,) = config.findings
    assert cause in fault.message
    assert config.values == {"a": {}, "b": 2}


def test_variables_come_from_the_environment_then_dotenv_then_the_config(tmp_path):
    write(tmp_path / ".env", "A=file\nB=file\n")
    source = "{env: {A: 'own', B: 'own', C: 'own'}, x: '${A} ${B} ${C} $${A} ${D} ${low}'}"
    config = config_of(tmp_path, source, A="shell")
    assert config.values["x"] == "shell file own ${A} ${D} ${low}"
    assert [(f.code, f.values) for f in config.findings] == [("VARIABLE_UNSET", {"names": "D"})]


@pytest.mark.parametrize("cap", ["1500", None, -1, float("nan")])
def test_a_limit_that_is_no_number_is_not_passed_over_in_silence(new, cap):
    new.configure({"bootstrapMaxChars": cap}, skills={"limits": {"maxSkillsInPrompt": cap}})
    view = new.probe()
    names = "bootstrapMaxChars, skills.limits.maxSkillsInPrompt"
    assert finding(view, "LIMIT_INVALID")["values"] == {"names": names}
    assert view["caps"]["perFile"] == 20_000


def test_each_agent_has_its_own_workspace(old, new):
    old.configure(
        agents={"list": [{"id": "main"}, {"id": "Cook"}, {"id": "x", "workspace": "~/x"}]}
    )
    new.configure(agents={"entries": {"main": {}, "Cook": {}, "x": {"workspace": "~/x"}}})
    for install in (old, new):
        assert install.probe()["agents"] == ["main", "cook", "x"]
        assert install.probe(agent="cook")["workspaceDir"] == str(install.state / "workspace-cook")
        assert install.probe(agent="x")["workspaceDir"] == str(install.home / "x")


def test_a_profile_has_its_own_state_and_each_version_its_own_workspace(old, new):
    places = {old: ".openclaw/workspace-work", new: ".openclaw-work/workspace"}
    for install, workspace in places.items():
        install.state.rename(install.home / ".openclaw-work")
        view = view_of(profile="work", environment={"HOME": str(install.home)})
        assert view["workspaceDir"] == str(install.home / workspace)


def test_a_copied_state_is_read_where_it_is_and_left_untouched(install, tmp_path):
    install.record_run()
    copy = shutil.copytree(install.state, tmp_path / "mounted")
    install.write("SOUL.md", "The original has moved on.")
    before = fingerprint_tree(copy)
    view = view_of(state_dir=copy)
    assert file_row(view, "SOUL.md")["localPath"] == str(copy / "workspace/SOUL.md")
    assert f"## {install.workspace}/SOUL.md\n{FILES['SOUL.md']}" in view["systemPromptMarkdown"]
    assert codes(view) == ["STATE_MOVED"]
    assert fingerprint_tree(copy) == before


def update_in_the_log(gateway, entry):
    changed = json.dumps(entry | {"totalTokens": 77})
    gateway.execute("UPDATE session_nodes SET entry_json = ?", [changed])
    gateway.commit()


def test_rows_that_are_only_in_the_log_are_read_live_and_in_a_backup(new, tmp_path):
    entry = new.record_run()
    with closing(sqlite3.connect(new.database)) as gateway:
        update_in_the_log(gateway, entry)
        backup = shutil.copytree(new.state, tmp_path / "b", ignore=shutil.ignore_patterns("*-shm"))
        for state in (new.state, backup):
            before = fingerprint_tree(state)
            printed = new.run("--state-dir", state, "--json").stdout
            assert json.loads(printed)["sessionMeta"]["totalTokens"] == 77
            assert fingerprint_tree(state) == before


def test_a_live_state_and_a_copy_of_it_are_read_from_a_read_only_mount(new, tmp_path):
    entry, mount = new.record_run(), tmp_path / "mount"
    mount.mkdir()
    with closing(sqlite3.connect(new.database)) as gateway:
        update_in_the_log(gateway, entry)
        subprocess.run(["cp", "-r", new.state, tmp_path / "copy"], check=True)
        for state in (new.state, tmp_path / "copy"):
            mounted = [program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", state, mount]
            printed = subprocess.check_output(
                [*mounted, *command("--state-dir", mount, "--json")], env=user_environment(tmp_path)
            )
            view = json.loads(printed)
            assert view["sessionMeta"]["totalTokens"] == 77
            assert file_row(view, "SOUL.md")["localPath"] == str(mount / "workspace/SOUL.md")


def test_a_credential_table_cannot_be_read(new):
    new.sql("INSERT INTO auth_profile_store VALUES (?)", ["a key"])
    with ExitStack() as cleanup, pytest.raises(ClawlineError, match="prohibited"):
        Database(new.database, Disk(), cleanup).rows("auth_profile_store", "secret")


def test_a_session_shows_how_its_last_run_ended(install):
    install.record_run(reply={"stopReason": "error", "errorMessage": "429 slow down"})
    view = install.probe()
    meta = view["sessionMeta"]
    assert (meta["stopReason"], meta["errorMessage"]) == ("error", "429 slow down")
    assert (meta["totalTokens"], meta["workspaceDir"]) == (1234, str(install.workspace))
    assert "429 slow down" in finding(view, "RUN_FAILED")["message"]


def test_a_compressed_reply_is_read(new):
    entry = new.record_run()
    reply = json.dumps({"message": {"role": "assistant", "stopReason": "length"}}).encode()
    row = (entry["sessionId"], entry["updatedAt"] + 1, zstandard.compress(reply))
    new.sql("INSERT INTO transcript_events VALUES (?, ?, NULL, ?)", row)
    assert new.probe()["sessionMeta"]["stopReason"] == "length"


def test_text_that_does_not_match_the_reports_hash_is_not_verified(new):
    new.record_run(traced=True)
    assert new.probe()["systemPromptVerified"] is True
    new.sql("UPDATE trajectory_runtime_events SET event_json = replace(event_json, ?, ?)", "ao")
    assert new.probe()["systemPromptVerified"] is False


def test_an_unknown_version_degrades_and_says_so(new):
    new.version = "2031.1.0"
    new.configure()
    view = new.probe()
    assert "does not know OpenClaw 2031.1.0" in finding(view, "VERSION_UNKNOWN")["message"]
    assert file_row(view, "SOUL.md")["state"] == "present"


def test_a_report_of_an_unknown_shape_gives_a_prediction(install):
    install.store({MAIN: install.entry() | {"systemPromptReport": {"systemPrompt": "big"}}})
    view = install.probe()
    assert "systemPromptReport.systemPrompt" in finding(view, "REPORT_UNREADABLE")["message"]
    assert view["predicted"] is True


def assert_fails_but_shows_the_rest(install, code, cause):
    done = install.run("--json")
    view = json.loads(done.stdout)
    assert (done.returncode, view["ok"]) == (1, False)
    assert cause in finding(view, code)["message"]
    assert done.stderr == "clawline: {message} {fix}\n".format_map(finding(view, code))
    assert file_row(view, "SOUL.md")["injectedChars"] == len(FILES["SOUL.md"])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{\n  agents: {\n    defaults: oops\n}", "not valid JSON5 at line 3"),
        ("{}".encode("utf-16"), "not UTF-8"),
        ("[]", "must hold one object"),
    ],
)
def test_a_broken_config_is_named_and_the_rest_still_shows(new, source, cause):
    new.record_run()
    write(new.state / "openclaw.json", source)
    assert_fails_but_shows_the_rest(new, "CONFIG_BROKEN", cause)


@pytest.mark.parametrize(("kept", "cause"), [(0, "not a database"), (4_200, "malformed")])
def test_a_corrupt_database_is_named_and_the_rest_still_shows(new, kept, cause):
    new.record_run()
    sound = new.database.read_bytes()
    new.database.write_bytes(sound[:kept].ljust(len(sound), b"\xff"))
    assert_fails_but_shows_the_rest(new, "STORE_UNREADABLE", cause)


def test_a_locked_database_is_named_and_the_rest_still_shows(new):
    new.record_run()
    with closing(sqlite3.connect(new.database)) as holder:
        holder.executescript(
            "SELECT * FROM session_nodes; PRAGMA locking_mode = EXCLUSIVE;"
            "BEGIN EXCLUSIVE; DELETE FROM session_nodes;"
        )
        assert_fails_but_shows_the_rest(new, "STORE_UNREADABLE", "database is locked")


def test_a_torn_sessions_file_is_named_and_the_rest_still_shows(old):
    old.record_run()
    old.sessions_json.write_bytes(old.sessions_json.read_bytes()[:300])
    assert_fails_but_shows_the_rest(old, "STORE_UNREADABLE", "sessions.json cannot be read")


@pytest.mark.parametrize("name", [(), ("check",), ("diff",), ("sessions",), ("capture",)])
def test_a_missing_directory_is_named_with_the_cure_and_is_not_created(new, name):
    absent = new.home / "absent"
    done = new.run(*name, "--state-dir", absent)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 1
    assert f"There is no OpenClaw state directory at {absent}." in said
    assert "Pass --state-dir" in said
    assert not absent.exists()


def test_a_missing_workspace_leaves_the_recorded_sizes(install):
    install.record_run()
    shutil.rmtree(install.workspace)
    view = install.probe()
    assert str(install.workspace) in finding(view, "WORKSPACE_MISSING")["message"]
    assert file_row(view, "SOUL.md")["injectedChars"] == len(FILES["SOUL.md"])
    assert (view["systemPromptSource"], view["sessionMeta"]["harnessChanged"]) == ("none", None)


def test_a_file_saved_as_utf_16_is_said_to_arrive_garbled(new):
    new.write("SOUL.md", "Be brief.".encode("utf-16"))
    assert finding(new.probe(), "FILE_ENCODING")["fix"] == "Save it as UTF-8."
