"""`clawline probe` and its subcommands, run as a user runs them."""

import json
import os
import pty
import re
import subprocess

import pytest

from tests.probe.installs import (
    KEY,
    clawline_probe,
    codes,
    command,
    fingerprint_tree,
    user_environment,
    write,
)
from tests.support.components import program

TRACEFLOW_FIELDS = {
    *("ok", "sessionKey", "sessionId", "agentId", "reportSource", "reportGeneratedAt", "model"),
    *("provider", "workspaceDir", "breakdown", "workspaceFiles", "workspaceFileContents"),
    *("skillsDetail", "toolsDetail", "toolsSummary", "systemPromptSource", "systemPromptMarkdown"),
    *("sections", "skillsSnapshot", "sessionMeta", "sessionsJsonEntry", "injectedWorkspaceFiles"),
}


def test_the_summary_shows_purpose_layers_and_findings_and_changes_nothing(install):
    install.record_run(traced=True)
    before = fingerprint_tree(install.state)
    done = install.run()
    assert (done.returncode, done.stderr) == (0, "")
    said = (
        "You sell ferry",
        "Project Context",
        "Skills:",
        "Tool schemas: 1",
        "advisory",
        "Findings",
    )
    places = [done.stdout.index(words) for words in said]
    assert places == sorted(places)
    assert "Text: transcript" in " ".join(done.stdout.split())
    assert fingerprint_tree(install.state) == before


def test_json_has_traceflows_fields_and_findings(install):
    install.add_skill("tides")
    install.record_run(traced=True, skills=["tides"])
    view = json.loads(install.run("--json").stdout)
    assert view.keys() >= TRACEFLOW_FIELDS | {"findings"}
    assert [block["name"] for block in view["sections"]["skillBlocks"]] == ["tides"]
    assert view["sections"]["toolsListText"] == "## Tooling\nTools are listed here."


def test_text_from_a_workspace_cannot_control_the_terminal(new):
    new.run()
    new.write("AGENTS.md", "You \x1b[2Jsell \x1b]0;title\x07tickets.\u202e")
    new.add_skill("bell", '"Rings \\e[31m."', "tags: [\n")
    (new.workspace / os.fsdecode(b"caf\xe9\x1b[0m.txt")).touch()
    for arguments in ((), ("check",), ("diff",)):
        done = new.run(*arguments)
        assert done.stderr == ""
        assert not re.search("[\x1b\x07\u202e]", done.stdout)
    assert "+You sell ]0;titletickets." in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (("--agent", "cook"), 1, "There is no agent cook. Try: main."),
        (("--session", "gone"), 1, "has no session gone. Its newest: agent:main:main."),
        (("diff", "zzz"), 1, "zzz names 0 snapshots"),
        (("--html", "/no/such/folder/a.html"), 1, "No such file or directory"),
        (("--profile", "../x"), 2, "Use letters, digits"),
        (("--profile", "a", "--state-dir", "b"), 2, "Give only one of"),
        (("--openclaw-version", "latest"), 2, "Write it like 2026.9"),
    ],
)
def test_a_wrong_choice_gets_a_line_with_the_cure(new, arguments, status, said):
    new.record_run()
    done = new.run(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr.splitlines()[-1]


def test_check_fails_on_an_error_in_any_agent_and_not_on_a_warning(new):
    new.configure(agents={"entries": {"main": {}, "cook": {}}})
    new.write("TOOLS.md", "Ignored, which is a warning.")
    assert new.run("check").returncode == 0
    write(new.state / "workspace-cook/AGENTS.md", "Stir.\n" * 5_000)
    done = new.run("check")
    assert done.returncode == 1
    assert f"FILE_CUT {new.state}/workspace-cook/AGENTS.md:" in done.stdout
    assert new.run("check", "--agent", "main").returncode == 0


def test_check_counts_todays_files_and_the_last_runs_schemas_against_the_budget(new):
    new.record_run(tools=[("browser", 8_800)])
    new.write("MEMORY.md", "Pier 2 is shut. " * 100)
    (agent,) = json.loads(new.run("check", "--json").stdout)["agents"]
    assert agent["tokens"] > 2_000 + 600
    assert new.run("check", "--budget", agent["tokens"]).returncode == 0
    over = new.run("check", "--budget", agent["tokens"] - 1, "--json")
    assert over.returncode == 1
    assert codes(json.loads(over.stdout)["agents"][0])[0] == "OVER_BUDGET"


def test_check_needs_only_a_folder_of_files(tmp_path):
    folder = write(tmp_path / "repository/USER.md", "A long profile.\n" * 300).parent
    check = ("check", "--workspace", folder, "--openclaw-version")
    assert clawline_probe(tmp_path, *check, "2026.3").returncode == 0
    assert "its cap is 4,000" in clawline_probe(tmp_path, *check, "2026.9").stdout
    assert clawline_probe(tmp_path, "check", "--workspace", tmp_path / "typo").returncode == 1


def test_diff_shows_what_changed_and_its_cost(install):
    assert install.run("diff").stdout.startswith("No change has been seen yet.")
    install.write("SOUL.md", "Be brief.\nBe kind to the crew")
    (step,) = json.loads(install.run("diff", "--json").stdout)["changes"]
    (part,) = step["parts"]
    assert (part["name"], part["change"], step["tokens"]) == ("SOUL.md", "changed", 5)
    assert part["diff"][1:] == [" Be brief.", "+Be kind to the crew"]
    assert (step["cacheBreak"]["part"], step["cacheBreak"]["line"]) == ("SOUL.md", 2)
    install.write("MEMORY.md", "Pier 2 is shut.")
    assert "SOUL.md" not in install.run("diff").stdout
    since = install.run("diff", step["from"][:6]).stdout
    assert "SOUL.md: changed, +5 tokens" in since
    assert "MEMORY.md: added" in since


def test_diff_compares_runs_by_their_tools_too(new):
    first = new.record_run()
    new.probe()
    new.record_run(tools=[("read", 200), ("browser", 4_400)], at_ms=first["updatedAt"] + 9_000)
    (step,) = json.loads(new.run("diff", "--json").stdout)["changes"]
    assert (step["series"], step["at"]) == ("runs", first["updatedAt"] + 9_000)
    assert [(part["name"], part["change"]) for part in step["parts"]] == [("browser", "added")]


def test_a_broken_history_is_a_warning_and_no_more(new):
    write(new.history / "history.db", "This is not a database. " * 20)
    done = new.run("--json")
    assert done.returncode == 0
    assert "HISTORY_UNAVAILABLE" in codes(json.loads(done.stdout))


def test_no_output_and_no_stored_snapshot_holds_a_secret(new):
    own = "pier-side-password-0042"
    new.configure(gateway={"auth": {"token": own}})
    new.run()
    new.write("AGENTS.md", f"Book with {KEY} or {own} today.")
    new.add_skill("pay", f"Pays with {KEY}.")
    new.record_run(traced=True, skills=["pay"], reply={"errorMessage": f"Bad key {KEY}"})
    report = new.home / "report.html"
    runs = [(), ("--json",), ("check",), ("diff",), ("sessions",), ("--html", report)]
    shown = [new.run(*arguments).stdout for arguments in runs]
    stored = [report.read_text(), (new.history / "history.db").read_text("latin-1")]
    for text in [*shown, *stored]:
        assert KEY not in text
        assert own not in text
    assert "Book with [redacted] or [redacted] today." in stored[0]
    assert str(new.home) not in stored[0]
    assert codes(json.loads(shown[1])).count("SECRET") == 2


def test_no_end_of_one_of_the_installs_own_keys_is_left(new):
    keys = [f"harbourmaster{'-QZ' * count}" for count in range(8)]
    headers = {"x-api-key": "QZ-in-a-header", "Authorization": "Bearer QZ-after-bearer"}
    new.configure(
        channels={f"c{place}": {"token": key} for place, key in enumerate(keys)},
        gateway={"auth": {"password": "first-half,QZ-half"}},
        mcp={"servers": {"tides": {"headers": headers}}},
    )
    lines = [*keys, "QZ-in-a-header", "QZ-after-bearer", "password: first-half,QZ-half"]
    new.write("USER.md", "\n".join(f"Use {line} here." for line in lines))
    shown = new.run("--json").stdout
    assert "Use [redacted] here." in shown
    assert "QZ" not in shown


def test_a_secret_that_the_cut_splits_is_still_masked(old):
    old.configure({"bootstrapMaxChars": 1_000})
    old.write("SOUL.md", f"{'Be brief. ' * 200}{KEY} {'x' * 174}")
    prompt = old.probe()["systemPromptMarkdown"]
    assert f"\n[redacted] {'x' * 174}" in prompt
    assert KEY[-20:] not in prompt


def test_sessions_are_listed_newest_first_with_what_has_changed(install):
    first = install.record_run("agent:main:early")
    install.write("SOUL.md", "Be brief and kind.")
    install.record_run("agent:main:subagent:late", at_ms=first["updatedAt"] + 60_000)
    install.record_run("agent:main:latest", at_ms=first["updatedAt"] + 90_000)
    rows = json.loads(install.run("sessions", "--json").stdout)["sessions"]
    assert [(row["key"], row["kind"], row["harnessChanged"]) for row in rows] == [
        ("agent:main:latest", "main", False),
        ("agent:main:subagent:late", "subagent", False),
        ("agent:main:early", "main", True),
    ]
    assert install.run("sessions", "LATE", "--limit", 1).stdout.endswith("1 of 2 sessions\n")


@pytest.mark.parametrize("at_a_terminal", [False, True])
def test_capture_asks_first_and_changes_nothing_unless_agreed(new, at_a_terminal):
    program("openclaw")
    before = fingerprint_tree(new.state)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    done = subprocess.run(
        command("capture"),
        env=user_environment(new.home, PATH=os.environ["PATH"]),
        stdin=terminal if at_a_terminal else subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 1
    assert "saved, unmasked, in" in done.stderr
    assert ("Go on?" in done.stderr) is at_a_terminal
    assert fingerprint_tree(new.state) == before


def test_capture_names_what_bars_it(new):
    assert "needs the `openclaw` command" in new.run("capture", "--yes").stderr
    program("openclaw")
    new.configure(plugins={"enabled": False})
    done = clawline_probe(new.home, "capture", "--yes", PATH=os.environ["PATH"])
    assert "plugins.enabled or plugins.deny bars it" in done.stderr
    assert not (new.state / "extensions").exists()
