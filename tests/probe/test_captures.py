"""The probe against 24 real state directories, each with the request that OpenClaw sent."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from clawline_probe import sessions
from clawline_probe.analysis import skills_part
from clawline_probe.install import Target
from clawline_probe.layers import rebuild
from clawline_probe.probing import Probe
from clawline_probe.report import summarize_report
from clawline_probe.selection import Selection
from clawline_probe.skill_list import render_list
from clawline_probe.tokens import count_tokens
from clawline_probe.views import probe_view
from tests.probe.installs import NEW, OLD, codes, file_row, fingerprint_tree, write
from tests.support.components import reference

CASES = [
    *("fresh-default", "typical", "oversized-agents", "total-budget", "cjk-emoji", "skills"),
    *("crlf-bom-frontmatter", "missing-empty-lowercase", "heading-collision", "subagent"),
    *("secret-like", "config-profile"),
]


@dataclass
class Capture:
    folder: Path
    home: Path

    @classmethod
    def open(cls, name):
        folder = reference(f"openclaw/captures/{name}")
        return cls(folder, folder / "home")

    def json(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    @property
    def state(self):
        return next(self.home.glob(".openclaw*"))

    @property
    def sent(self):
        return self.json("request")["messages"][0]["content"]

    def harness(self, predict=False):
        selection = Selection(session=self.json("report")["sessionKey"], predict=predict)
        return Probe(Target(state_dir=self.state)).harness(selection)

    def copied(self, folder):
        return Capture(self.folder, shutil.copytree(self.home, folder / "home"))


@pytest.fixture(params=[f"{version}/{case}" for version in (OLD, NEW) for case in CASES])
def capture(request):
    return Capture.open(request.param)


@pytest.mark.parametrize("predict", [False, True], ids=["recorded", "predicted"])
def test_states_sizes_and_blocks_equal_what_openclaw_sent(capture, predict):
    harness, report = capture.harness(predict), capture.json("report")
    view = probe_view(harness)
    assert view["ok"]
    assert view["predicted"] is predict
    assert view["workspaceFiles"] == report["injectedWorkspaceFiles"]
    for entry in report["injectedWorkspaceFiles"]:
        state = "missing" if entry["missing"] else "cut" if entry["truncated"] else "present"
        state = "empty" if state == "present" and not entry["rawChars"] else state
        assert file_row(view, entry["name"])["state"] == state
    rebuilt = rebuild(harness.files, skills_part([]), harness.generation, harness.mode, None)
    blocks = [part.text for part in rebuilt if part.layer == "workspace"]
    assert len(blocks) == sum(bool(f["injectedChars"]) for f in view["workspaceFiles"])
    endings = ("\n## Silent Replies\n", "\n## Runtime\n", "\n<!-- /openclaw:attempt:STABLE")
    assert any("".join(blocks) + ending in capture.sent for ending in endings)


def test_a_prediction_takes_no_size_from_the_report(capture, monkeypatch):
    honest = probe_view(capture.harness(predict=True))
    parse = sessions.parse_report

    def with_wrong_sizes(report):
        files = [f | {"rawChars": 7, "injectedChars": 7} for f in report["injectedWorkspaceFiles"]]
        caps = {"bootstrapMaxChars": 7, "bootstrapTotalMaxChars": 7, "skills": {}, "tools": {}}
        return parse(report | caps | {"injectedWorkspaceFiles": files})

    monkeypatch.setattr(sessions, "parse_report", with_wrong_sizes)
    assert probe_view(capture.harness(predict=True)) == honest


def test_the_rows_add_up_to_the_request_and_nothing_is_stale(capture, tmp_path):
    copy = capture.copied(tmp_path)
    before = fingerprint_tree(copy.home)
    view, weight = probe_view(copy.harness()), capture.json("weight")
    rows = {row["id"]: row for row in view["breakdown"]}
    tools = rows.pop("tools_schema")
    prompt_chars = capture.json("report")["systemPrompt"]["chars"]
    assert sum(row["chars"] for row in rows.values()) == prompt_chars
    assert tools["chars"] == pytest.approx(weight["toolsChars"], rel=0.02)
    assert tools["tokens"] == pytest.approx(weight["toolsTokens"], rel=0.1)
    prompt_tokens = sum(row["tokens"] for row in rows.values())
    assert prompt_tokens == pytest.approx(weight["systemTokens"], rel=0.1)
    assert view["sessionMeta"]["harnessChanged"] is False
    assert view["sessionMeta"]["stopReason"] == "stop"
    assert fingerprint_tree(copy.home) == before


def test_tokens_of_the_known_text_are_close_to_o200k(capture):
    weight = capture.json("weight")
    tools = json.dumps(capture.json("request")["tools"], separators=",:", ensure_ascii=False)
    assert count_tokens(capture.sent) == pytest.approx(weight["systemTokens"], rel=0.02)
    assert count_tokens(tools) == pytest.approx(weight["toolsTokens"], rel=0.02)


def test_the_skills_list_is_the_one_that_was_sent(capture):
    listings = [one.listing for one in capture.harness().listed_skills]
    assert listings
    assert render_list(listings) in capture.sent


def test_the_users_own_skills_are_predicted(capture):
    sent = [one.listing for one in capture.harness().listed_skills]
    own = [one for one in sent if "node_modules" not in one.location]
    own = [one for one in own if "plugin-skills" not in one.location]
    predicted = [one.listing for one in capture.harness(predict=True).listed_skills]
    assert sorted(predicted, key=repr) == sorted(own, key=repr)


def test_captured_text_is_split_by_sizes_and_not_by_headings(capture, tmp_path):
    copy, event, report = (
        capture.copied(tmp_path),
        capture.json("llm-input"),
        capture.json("report"),
    )
    saved = {"format": 1, "at": report["generatedAt"], **event}
    write(copy.state / f"logs/clawline-capture/1-{event['sessionId']}.json", json.dumps(saved))
    harness = copy.harness()
    assert harness.recording.origin == "capture"
    assert harness.recording.verified == (
        NEW in str(capture.folder) and "crlf" not in str(capture.folder)
    )
    prompt = [part for part in harness.parts if part.layer != "tools_schema"]
    assert "".join(part.text for part in prompt) == event["systemPrompt"]
    blocks = {p.name: p.text.split("\n", 2)[2] for p in prompt if p.layer == "workspace"}
    rebuilt = {f.source.path: f.block for f in harness.files if f.injected_chars}
    assert {path: block.replace("\r", "") for path, block in blocks.items()} == {
        path: block.replace("\r", "") for path, block in rebuilt.items()
    }
    assert harness.changes == []
    if "tools" in event:
        chars, tokens = harness.size("tools_schema")
        assert chars == pytest.approx(capture.json("weight")["toolsChars"], rel=0.02)
        assert tokens == pytest.approx(capture.json("weight")["toolsTokens"], rel=0.05)


@pytest.mark.parametrize(
    ("name", "source", "verified", "mode"),
    [
        (f"{NEW}/typical", "transcript", True, "full"),
        (f"{NEW}/subagent", "transcript", True, "minimal"),
        (f"{NEW}/secret-like", "transcript", False, "full"),
        (f"{NEW}/fresh-default", "rebuild", False, "full"),
        (f"{OLD}/typical", "transcript", False, "full"),
        (f"{OLD}/subagent", "transcript", False, "minimal"),
        (f"{OLD}/skills", "rebuild", False, "full"),
    ],
)
def test_the_source_of_the_text_is_named(name, source, verified, mode):
    view = probe_view(Capture.open(name).harness())
    assert (view["systemPromptSource"], view["systemPromptVerified"]) == (source, verified)
    assert view["promptMode"] == mode


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_rebuild_invents_no_text(version):
    capture = Capture.open(f"{version}/fresh-default")
    rebuilt = probe_view(capture.harness())["systemPromptMarkdown"]
    assert set(rebuilt.split("\n")) <= set(capture.sent.split("\n"))


@pytest.mark.parametrize("version", [OLD, NEW])
def test_secret_like_lines_are_found_and_masked(version):
    capture = Capture.open(f"{version}/secret-like")
    lines = (capture.state / "workspace/AGENTS.md").read_text().splitlines()
    secret = next(line for line in lines if "=" in line).split("=")[1].strip(" .`")
    view = probe_view(capture.harness())
    assert {"SECRET", "SECRET_LIKE"} & set(codes(view))
    assert secret not in json.dumps(view)


def test_a_reports_summary_agrees_with_the_full_analysis(capture):
    summary = summarize_report(capture.json("report"))
    sized = ("FILE_CUT", "FILE_VANISHED", "FILE_NEAR", "FILE_MISSING", "TOOLS_")
    found = {code for code in codes(probe_view(capture.harness())) if code.startswith(sized)}
    assert set(summary.finding_codes) == found
