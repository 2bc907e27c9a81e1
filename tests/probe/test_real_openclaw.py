"""The probe against the real OpenClaw, with a scripted model that keeps what it is sent."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from clawline_probe.install import Target
from clawline_probe.probing import Probe
from clawline_probe.report import summarize_report
from clawline_probe.selection import Selection
from clawline_probe.skill_list import render_list
from clawline_probe.views import probe_view, sessions_view
from tests.probe import live
from tests.probe.generated import generate_workspace
from tests.probe.installs import FILES, clawline_probe, codes, finding, skill_text, write
from tests.support.components import program

SEEDS = range(*map(int, os.environ.get("PROBE_SEEDS", "0,12").split(",")))


@dataclass
class Rig:
    home: Path
    model: object
    url: str = ""

    @property
    def state(self):
        return self.home / ".openclaw"

    @property
    def config(self):
        return json.loads((self.state / "openclaw.json").read_text())

    def prober(self):
        return Probe(Target(environment=live.environment(self.home)))

    def harness(self, key, **options):
        return self.prober().harness(Selection(session=key, **options))

    def run(self, key, **options):
        frame = live.run_turn(self.url, key, **options)
        assert frame["ok"], frame
        return frame["payload"]["result"]["meta"]["systemPromptReport"]

    @property
    def sent(self):
        return self.model.seen[-1].system

    def cli(self, *arguments, **environment):
        return clawline_probe(self.home, *arguments, **live.environment(self.home), **environment)

    def check_prediction(self, key, **options):
        predicted = self.harness(key, predict=True)
        report = self.run(key, **options)
        assert probe_view(predicted)["workspaceFiles"] == report["injectedWorkspaceFiles"]
        context = "".join(part.text for part in predicted.parts if part.layer == "workspace")
        after = self.sent.partition("\n# Project Context\n")[2]
        assert after[after.find("\n## /") :].partition("\n<!-- /openclaw:")[0] == context
        listed = [(one.skill.name, one.chars) for one in predicted.listed_skills]
        assert listed == [(one["name"], one["blockChars"]) for one in report["skills"]["entries"]]
        assert render_list([one.listing for one in predicted.listed_skills]) in self.sent
        return predicted


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    openclaw, home = program("openclaw"), tmp_path_factory.mktemp("gateway")
    with live.scripted_model() as model:
        rig, config = Rig(home, model), live.base_config(model)
        agents = {f"a{seed}": generate_workspace(home / f"desks/{seed}", seed) for seed in SEEDS}
        for name in ("main", "linked", "edited"):
            agents[name] = {"workspace": f"~/{name}"}
            for file, content in (FILES | {"MEMORY.md": "Pier 2 is shut."}).items():
                write(home / name / file, content)
        agents["fresh"] = {"workspace": "~/fresh"}
        write(home / ".agents/skills/personal/SKILL.md", skill_text("personal"))
        write(rig.state / "skills/managed/SKILL.md", skill_text("managed", "Books a cabin."))
        config["agents"] |= {"ownership": "explicit", "entries": agents}
        config["agents"]["defaults"]["systemAgent"] = {"agentId": "main"}
        write(rig.state / "openclaw.json", json.dumps(config))
        turned_on = rig.cli("capture", "--yes")
        assert turned_on.returncode == 0, turned_on.stderr
        with live.running_gateway(openclaw, home, config["gateway"]["port"]) as rig.url:
            yield rig


@pytest.mark.parametrize("seed", SEEDS)
def test_the_prediction_equals_what_openclaw_sends(rig, seed):
    key = f"agent:a{seed}:main"
    rig.check_prediction(key)
    recorded = rig.harness(key)
    assert recorded.recording.origin == "capture"
    assert recorded.changes == []
    assert [p.name for p in recorded.parts if p.layer == "workspace"] == [
        file.source.path for file in recorded.files if file.injected_chars
    ]


@pytest.mark.parametrize("rest", ["main", "subagent:one", "cron:nightly", "telegram:group:7"])
def test_each_kind_of_session_is_predicted(rig, rest):
    predicted = rig.check_prediction(f"agent:main:{rest}")
    assert rig.harness(f"agent:main:{rest}").mode == predicted.mode


def test_a_workspace_that_does_not_exist_yet_is_predicted_from_the_templates(rig):
    predicted = rig.check_prediction("agent:fresh:main")
    assert "BOOTSTRAP_PENDING" in codes(probe_view(predicted))


def test_lower_case_misplaced_and_linked_files_do_what_the_probe_says(rig):
    rig.run("agent:linked:first")
    workspace = rig.home / "linked"
    (workspace / "SOUL.md").rename(workspace / "soul.md")
    write(rig.state / "agents/linked/agent/SOUL.md", "A soul in the agent directory.")
    (workspace / "USER.md").unlink()
    (workspace / "USER.md").symlink_to(write(workspace / "notes.md", "A linked user."))
    view = probe_view(rig.check_prediction("agent:linked:main"))
    assert {"FILE_WRONG_CASE", "FILE_MISPLACED", "FILE_REFUSED", "FILE_MISSING"} <= set(codes(view))
    for text in (FILES["SOUL.md"], "A soul in the agent", "A linked user"):
        assert text not in rig.sent


def test_capture_gives_the_exact_prompt_and_schemas(rig):
    rig.run("agent:main:captured")
    harness = rig.harness("agent:main:captured")
    assert harness.recording.verified
    tools = [json.loads(part.text) for part in harness.parts if part.layer == "tools_schema"]
    wire = rig.model.seen[-1].body["tools"]
    assert sorted(tools, key=lambda tool: tool["function"]["name"]) == wire


def test_an_edit_is_stale_until_the_next_run_and_then_breaks_the_cache(rig):
    key = "agent:edited:main"
    rig.run(key)
    write(rig.home / "edited/AGENTS.md", FILES["AGENTS.md"].replace("ferry", "barge"))
    assert "AGENTS.md" in finding(probe_view(rig.harness(key)), "STALE")["message"]
    rig.run(key)
    view = probe_view(rig.harness(key))
    assert "STALE" not in codes(view)
    assert finding(view, "CACHE_BREAK")["file"] == str(rig.home / "edited/AGENTS.md")
    assert view["cacheBreak"]["line"] == 3
    assert "barge" in view["cacheBreak"]["after"]


def test_a_fingerprint_ignores_the_session_and_its_folder_but_not_the_rules(rig):
    def run_in(name, rules):
        folder = write(rig.home / name / "AGENTS.md", rules).parent
        return rig.run(f"agent:main:{name}", cwd=folder, promptMode="minimal")

    first, second = run_in("a", "Repo rules."), run_in("longer-name", "Repo rules.")
    assert first["systemPrompt"]["hash"] != second["systemPrompt"]["hash"]
    assert summarize_report(first).fingerprint == summarize_report(second).fingerprint
    changed = run_in("c", "Other repo rules.")
    assert summarize_report(changed).fingerprint != summarize_report(first).fingerprint
    harness = rig.harness("agent:main:c")
    assert (harness.mode, harness.changes) == ("minimal", [])
    write(rig.home / "c/skills/local/SKILL.md", skill_text("local", "Lives in the repository."))
    rig.run("agent:main:c-again", cwd=rig.home / "c")
    rig.check_prediction("agent:main:c-again")


def test_a_failed_run_shows_its_stop_reason_and_error(rig):
    assert not live.run_turn(rig.url, "agent:main:failed", message=live.REFUSE)["ok"]
    page = rig.prober().sessions(Selection(agent="main"), search="failed", offset=0, limit=5)
    (session,) = sessions_view(page)["sessions"]
    assert session["stopReason"] == "error"
    assert session["errorMessage"].startswith("400 scripted refusal")


def test_a_remote_install_gives_its_report_and_no_text(rig):
    report = rig.run("agent:main:remote")
    ask = ("--gateway", rig.url, "--json")
    done = rig.cli(*ask, "--session", "agent:main:remote", OPENCLAW_GATEWAY_TOKEN=live.TOKEN)
    view = json.loads(done.stdout)
    assert view["workspaceFiles"] == report["injectedWorkspaceFiles"]
    assert (view["systemPromptSource"], view["systemPromptMarkdown"]) == ("none", "")
    assert sum(row["chars"] for row in view["breakdown"][:3]) == report["systemPrompt"]["chars"]
    listed = rig.cli("sessions", *ask, "--agent", "main", OPENCLAW_GATEWAY_TOKEN=live.TOKEN)
    assert "agent:main:remote" in [one["key"] for one in json.loads(listed.stdout)["sessions"]]
    refused = rig.cli(*ask, OPENCLAW_GATEWAY_TOKEN="not-the-token")
    assert (refused.returncode, json.loads(refused.stdout)["code"]) == (1, "GATEWAY_AUTH")


def test_capture_off_leaves_nothing_behind(rig, tmp_path):
    copy = Rig(tmp_path, None)
    shutil.copytree(rig.state / "extensions", copy.state / "extensions")
    write(copy.state / "openclaw.json", json.dumps({"plugins": rig.config["plugins"]}))
    write(copy.state / "logs/clawline-capture/1-a.json", "{}")
    assert "clawline-capture" in copy.config["plugins"]["allow"]
    assert copy.cli("capture", "--off", "--yes").returncode == 0
    assert copy.config["plugins"]["allow"] == ["browser", "memory-core"]
    assert "clawline-capture" not in json.dumps(copy.config)
    assert list(copy.state.rglob("*clawline-capture*")) == []
