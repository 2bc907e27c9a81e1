"""What goes wrong with a harness in practice, and what the probe must say about it."""

import pytest

from tests.probe.installs import FILES, codes, file_row, finding, skill_text, write


def prose(name, lines):
    return "".join(f"{name} note {n}: the tide turned at the quay.\n" for n in range(lines))


def absent(view):
    return {skill["name"]: skill["reason"] for skill in view["absentSkills"]}


def test_a_rule_in_the_middle_of_an_oversized_file_is_named(install):
    # More rules than 2026.9's digest can rescue, so that both generations lose the last one.
    rules = "".join(f"- Never berth boat {n} without its skipper aboard.\n" for n in range(300))
    rule = "- Never refund a storm ticket without the harbour master's word."
    text = f"# Desk\n{prose('first', 400)}## Refunds\n{rules}{rule}\n## End\n{prose('last', 200)}"
    install.write("AGENTS.md", text)
    view = install.probe()
    lost, line = file_row(view, "AGENTS.md")["lost"], text.split("\n").index(rule) + 1
    assert rule not in view["systemPromptMarkdown"]
    assert "## Refunds" in [heading["text"] for heading in lost["headings"]]
    assert any(first <= line <= last for first, last in lost["ranges"])
    cut = finding(view, "FILE_CUT")
    assert "## Refunds" in cut["message"]
    assert (cut["file"], cut["line"]) == (
        str(install.workspace / "AGENTS.md"),
        lost["ranges"][0][0],
    )
    assert cut["tokens"] == lost["tokens"] > 1_000


def test_a_rule_that_the_digest_rescues_is_lost_only_in_the_older_version(old, new):
    rule = "- Never refund a storm ticket."
    for install in (old, new):
        install.write("AGENTS.md", f"{prose('first', 500)}{rule}\n{prose('last', 500)}")
    assert file_row(old.probe(), "AGENTS.md")["lost"]["rules"] == [{"line": 501, "text": rule}]
    assert file_row(new.probe(), "AGENTS.md")["lost"]["rules"] == []
    assert rule in new.probe()["systemPromptMarkdown"]


def test_a_cut_that_makes_a_file_longer_is_still_a_cut(old):
    old.configure({"bootstrapMaxChars": 200})
    old.write("SOUL.md", prose("soul", 5))
    view = old.probe()
    soul = file_row(view, "SOUL.md")
    assert soul["injectedChars"] > soul["rawChars"]
    assert (soul["state"], finding(view, "FILE_CUT")["line"]) == ("cut", 4)


def test_raising_the_cap_is_advised_only_where_it_helps(new):
    new.write("SOUL.md", prose("soul", 600))
    new.write("USER.md", prose("user", 200))
    soul, user = (one["fix"] for one in new.probe()["findings"] if one["code"] == "FILE_CUT")
    assert "bootstrapMaxChars" in soul
    assert "No setting raises" in user


def test_memory_vanishes_when_the_total_runs_out_and_the_spenders_are_named(install):
    install.configure({"bootstrapTotalMaxChars": 30_000})
    install.write("AGENTS.md", "a" * 16_000)
    install.write("SOUL.md", "s" * 14_000)
    install.write("MEMORY.md", "Pier 2 is shut.")
    view = install.probe()
    vanished = [one for one in view["findings"] if one["code"] == "FILE_VANISHED"]
    (memory,) = (one for one in vanished if one["file"].endswith("MEMORY.md"))
    assert "MEMORY.md vanishes" in memory["message"]
    assert memory["message"].endswith("AGENTS.md (16,000), SOUL.md (14,000).")
    assert (memory["severity"], file_row(view, "MEMORY.md")["injectedChars"]) == ("error", 0)


@pytest.mark.parametrize("name", ["TOOLS.md", "HEARTBEAT.md", "memory.md"])
def test_a_file_that_an_upgrade_retires_is_said_to_be_ignored(old, new, name):
    for install in (old, new):
        install.write(name, "The crane is out of order.")
    assert "FILE_IGNORED" not in codes(old.probe())
    assert "The crane" in old.probe()["systemPromptMarkdown"]
    view = new.probe()
    assert finding(view, "FILE_IGNORED")["message"].startswith(f"OpenClaw 2026.9 ignores {name}.")
    assert "The crane" not in view["systemPromptMarkdown"]


def test_a_lower_case_soul_is_not_loaded(install):
    (install.workspace / "SOUL.md").rename(install.workspace / "soul.md")
    view = install.probe()
    assert finding(view, "FILE_WRONG_CASE")["fix"].startswith("Rename it to SOUL.md")
    assert file_row(view, "SOUL.md")["state"] == "missing"


def test_a_soul_in_the_agent_directory_is_not_loaded(install):
    stray = write(install.state / "agents/main/agent/SOUL.md", "Speak like a pirate.")
    view = install.probe()
    assert finding(view, "FILE_MISPLACED")["file"] == str(stray)
    assert "pirate" not in view["systemPromptMarkdown"]


@pytest.mark.parametrize("inside", [True, False])
def test_a_linked_soul_is_loaded_only_by_the_older_version_and_from_inside(old, new, inside):
    for install in (old, new):
        target = write((install.workspace if inside else install.home) / "persona.txt", "A pirate.")
        (install.workspace / "SOUL.md").unlink()
        (install.workspace / "SOUL.md").symlink_to(target)
        view, loaded = install.probe(), inside and install is old
        assert ("A pirate." in view["systemPromptMarkdown"]) is loaded
        assert ("FILE_REFUSED" in codes(view)) is not loaded


def test_no_bootstrap_in_a_finished_workspace_is_no_finding(install):
    install.configure({"skipBootstrap": False})
    install.record_run()
    for view in (install.probe(), install.probe(predict=True)):
        assert file_row(view, "BOOTSTRAP.md")["state"] == "missing"
        assert [one for one in view["findings"] if "BOOTSTRAP" in str(one)] == []


def test_each_vanished_skill_is_listed_with_its_reason(install):
    install.add_skill("sound")
    install.add_skill("yaml", extra="tags: [unclosed\n")
    install.write("skills/mute/SKILL.md", "---\nname: mute\n---\nNo description.")
    install.add_skill("needy", extra="metadata: {openclaw: {requires: {bins: [no-such-tool]}}}\n")
    install.add_skill("off")
    install.configure(skills={"entries": {"off": {"enabled": False}}})
    write(install.state / "skills/sound/SKILL.md", skill_text("sound", "The weaker copy."))
    view = install.probe()
    assert [skill["name"] for skill in view["skillsDetail"]] == ["sound"]
    assert absent(view) == {
        "yaml": "bad_yaml",
        "mute": "no_description",
        "needy": "needs_program",
        "off": "disabled",
        "sound": "shadowed",
    }
    assert "it needs the program no-such-tool" in finding(view, "SKILL_UNMET")["message"]
    assert codes(view).count("SKILL_BROKEN") == 2


def test_skills_over_the_list_budget_are_listed_with_that_reason(install):
    for number in range(12):
        install.add_skill(f"route-{number:02}")
    install.configure(skills={"limits": {"maxSkillsPromptChars": 1_200}})
    view = install.probe()
    kept = len(view["skillsDetail"])
    assert 0 < kept < 12
    assert absent(view) == {f"route-{number:02}": "list_limit" for number in range(kept, 12)}
    assert finding(view, "SKILLS_OVER_LIMIT")["values"]["count"] == 12 - kept


@pytest.mark.parametrize(
    ("path", "content", "named"),
    [
        ("SOUL.md", "Be brief, and kind.", "SOUL.md"),
        ("SOUL.md", "Be blunt.", "SOUL.md"),
        ("MEMORY.md", "A new file.", "MEMORY.md"),
        ("skills/tides/SKILL.md", skill_text("tides", "Reads the tide table."), "tides"),
        ("skills/fares/SKILL.md", skill_text("fares", "A new skill."), "fares"),
    ],
)
def test_a_change_after_the_run_makes_the_recording_stale(install, path, content, named):
    install.add_skill("tides")
    install.record_run(skills=["tides"])
    assert install.probe()["sessionMeta"]["harnessChanged"] is False
    install.edit_later(path, content)
    view = install.probe()
    assert finding(view, "STALE")["values"]["names"] == named
    assert view["sessionMeta"]["harnessChanged"] is True


def test_one_early_line_breaks_the_cacheable_prefix(install):
    install.write("AGENTS.md", prose("desk", 200))
    first = install.record_run(traced=True, prompt=install.prompt(early_line="It is Monday."))
    later = first["updatedAt"] + 200_000
    install.record_run(traced=True, prompt=install.prompt(early_line="It is Friday."), at_ms=later)
    view = install.probe()
    broken = view["cacheBreak"]
    assert (broken["part"], broken["line"]) == ("Tooling", 2)
    assert (broken["before"], broken["after"]) == ("It is Monday.", "It is Friday.")
    prompt_tokens = sum(row["tokens"] for row in view["breakdown"] if row["id"] != "tools_schema")
    assert prompt_tokens - 15 < broken["tokensAfter"] < prompt_tokens
    assert finding(view, "CACHE_BREAK")["tokens"] == broken["tokensAfter"]


def test_chinese_costs_more_tokens_than_english_of_equal_length(new):
    new.write("AGENTS.md", ("The crew counts the passengers before the ferry sails. " * 99)[:4000])
    new.write("SOUL.md", ("渡轮开航之前，船员必须清点乘客人数。" * 300)[:4000])
    english, chinese = (file_row(new.probe(), name) for name in ("AGENTS.md", "SOUL.md"))
    assert english["injectedChars"] == chinese["injectedChars"] == 4000
    # Counted by tiktoken's o200k_base. Chars divided by four would give 1,000 for both.
    assert english["tokens"] == pytest.approx(727, rel=0.1)
    assert chinese["tokens"] == pytest.approx(3334, rel=0.1)


def test_huge_schemas_count_apart_from_a_small_prompt(install):
    entry = install.record_run(traced=True, tools=[("browser", 60_000), ("read", 200)])
    view = install.probe()
    rows = {row["id"]: row["chars"] for row in view["breakdown"]}
    assert rows.pop("tools_schema") > 60_200
    assert sum(rows.values()) == entry["systemPromptReport"]["systemPrompt"]["chars"]
    assert view["systemPromptMarkdown"] == install.prompt()
    assert view["totals"]["tokens"] == sum(row["tokens"] for row in view["breakdown"])
    assert "browser" in finding(view, "TOOLS_HEAVY")["message"]


def test_without_a_report_the_unknown_stays_unknown(install):
    view = install.probe()
    rows = {row["id"]: row["tokens"] for row in view["breakdown"]}
    assert (rows["core"], rows["tools_schema"], view["toolsSummary"]["schemaChars"]) == (None,) * 3
    assert (view["predicted"], view["reportSource"]) == (True, "prediction")
    assert (view["totals"]["complete"], view["systemPromptSource"]) == (False, "rebuild")
    assert "NO_REPORT" in codes(view)
    assert "Predicted from files and config" in install.run().stdout


def test_text_that_is_paid_for_twice_is_found(new):
    rule = "Count the passengers twice before the ramp goes up, and log it."
    new.write("AGENTS.md", f"# Desk\n- {rule}")
    new.write("SOUL.md", f"Be brief.\n\n1. {rule.upper()}")
    new.add_skill("times", "Looks up the ferry timetable for a given pier and day.")
    new.add_skill("when", "Looks up the ferry timetable for a given day and pier.")
    view = new.probe()
    twice = finding(view, "DUPLICATE_TEXT")
    assert (twice["line"], twice["values"]["other"]) == (3, "AGENTS.md:2")
    assert finding(view, "SKILLS_SIMILAR")["values"] == {"name": "when", "other": "times"}


def test_the_purpose_is_a_labelled_quote(new):
    new.write("SOUL.md", "# Soul\n\nBe brief.\n\n## Role\n\nYou run the\nlost-and-found.")
    assert new.probe()["purpose"] == {
        "name": "Tern",
        "quote": "You run the lost-and-found.",
        "file": "SOUL.md",
        "line": 7,
        "generatedBy": "Clawline",
    }


def test_what_binds_the_agent_is_shown_without_naming_its_senders(new):
    channels = {"telegram": {"dmPolicy": "open"}, "signal": {"allowFrom": ["+15550100"]}}
    new.configure(tools={"deny": ["exec"], "exec": {"ask": "always"}}, channels=channels)
    view = new.probe()
    controls = {control["id"]: control["settings"] for control in view["controls"]}
    assert controls["tool_policy"] == ["tools.deny = [exec]"]
    assert controls["exec_approvals"] == ["tools.exec.ask = always"]
    assert "signal.allowFrom.length = 1" in controls["channels"]
    assert "15550100" not in str(view)
    assert finding(view, "OPEN_CHANNEL")["values"] == {"names": "telegram"}
    new.configure({"sandbox": {"mode": "all"}}, channels=channels)
    assert "OPEN_CHANNEL" not in codes(new.probe())


def test_a_sub_agent_gets_its_versions_files_and_the_minimal_mode(old, new):
    for install, gets_soul in ((old, True), (new, False)):
        view = install.probe(session="subagent:one", predict=True)
        assert view["promptMode"] == "minimal"
        assert (FILES["SOUL.md"] in view["systemPromptMarkdown"]) is gets_soul
        assert "Silent Replies" not in [part["name"] for part in view["platformSections"]]


def test_the_none_mode_sends_no_file_and_no_skill(install):
    install.add_skill("tides")
    view = install.probe(predict=True, mode="none")
    assert (view["totals"]["tokens"], view["systemPromptSource"]) == (0, "none")
    assert file_row(view, "AGENTS.md")["reason"] == "mode_none"
