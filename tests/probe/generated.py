"""Seeded workspaces that lean on every edge of OpenClaw's rules."""

import os
import random

from clawline_probe.generations import CONTEXT_FILES
from tests.probe.installs import skill_text, write

LINES = [
    "The ferry leaves at noon and the crew checks the lines.",
    "- Count the passengers twice.",
    "12. Log the weather.",
    "## Tides",
    "## Silent Replies",
    "You must never sail in fog.",
    "Run the test before each commit.",
    "开船之前必须清点乘客，禁止超载。",
    "🔴 ⛴️🌊👩‍✈️ 𠮷野家 🧭🧭🧭🧭🧭🧭🧭",
    "Паром отходит в полдень.",
    "trailing spaces   ",
    "\ttabbed\u00a0line\u001f",
    "```",
    "- a long rule " + "with many words 🌊 " * 20,
    "",
    "",
    "\n\n",
]
SKILL_FORMS = [
    lambda name: skill_text(name),
    lambda name: skill_text(name, "Fares & <b>\"times\"</b> for 'all' 航线 🌊 " + "routes " * 45),
    lambda name: skill_text(name, ">\n  Folded over\n  two lines."),
    lambda name: skill_text(name, "|\n  Kept on\n  two lines.", "license: MIT\n"),
    lambda name: skill_text(name, "Use when: there is a colon."),
    lambda name: skill_text(name, '"Quoted" and then not'),
    lambda name: skill_text(name, "[unclosed, list\n  bad: : :"),
    lambda name: skill_text(name, extra="description: Twice.\n"),
    lambda name: skill_text(name, extra="disable-model-invocation: true\n"),
    lambda name: skill_text(name, extra='metadata: {"openclaw": {"os": ["plan9"]}}\n'),
    lambda name: skill_text(name, extra='metadata: {"openclaw": {"requires": {"bins": ["sh"]}}}\n'),
    lambda name: skill_text(
        name, extra="metadata:\n  openclaw:\n    requires:\n      env: [NOPE]\n"
    ),
    lambda name: skill_text(
        name, extra="metadata: {openclaw: {always: true, requires: {bins: [no-such]}}}\n"
    ),
    lambda name: skill_text(name).replace("\n", "\r\n"),
    lambda name: "\ufeff" + skill_text(name),
    lambda name: "\n" + skill_text(name),
    lambda name: skill_text("weather", f"Shadows the bundled one, from {name}."),
    lambda name: f"---\nname: {name}\n---\nNo description.",
    lambda name: f"---\nname: {name}\ndescription: Never closed.\n",
    lambda name: "---\ndescription: Named by its folder.\n---\n",
]
# Where PyYAML and OpenClaw's parser part ways.
ODD_DESCRIPTIONS = [
    "[TODO: say what it does]",
    "[fares, times]",
    "It\x92s pasted from \x1b[1mWindows\x85 as it was.",
    "One\u2028line.",
]


def file_content(rng, size):
    ending = rng.choice(["\n", "\n", "\r\n"])
    pool = rng.sample(LINES, rng.randint(2, len(LINES)))
    text = rng.choice(["", "", "\ufeff", "---\ntitle: x\n---\n", "\n\n"])
    while len(text) < size:
        text += rng.choice(pool) + ending
    tail = rng.choice([b"", b"", b" \n\n", b"\xff\xfe end", "\u0085".encode(), "\ufeff".encode()])
    return text.encode() + tail


def generate_workspace(folder, seed):
    """Write one, and give the settings of the agent that owns it."""
    rng = random.Random(seed)
    folder.mkdir(parents=True)
    for name in CONTEXT_FILES:
        form = rng.choices(["file", "absent", "lower", "link", "hard"], [14, 3, 1, 1, 1])[0]
        content = file_content(rng, rng.choice([0, 60, 900, 4_000, 19_000, 20_000, 45_000]))
        if form in ("file", "lower"):
            write(folder / (name if form == "file" else name.lower()), content)
        elif form != "absent":
            target = write(rng.choice([folder, folder.parent]) / f"{seed}-{name}.txt", content)
            (os.symlink if form == "link" else os.link)(target, folder / name)
    count = rng.choice([0, 5, 25, 25, 70, 170, 330])
    for number in range(count):
        name = rng.choice(["fare", "Fare", "fare_", "fare-", "éte", "票", "z9"]) + str(number)
        root = rng.choice(["skills"] * 8 + [".agents/skills", "skills/group"])
        form = rng.choice(SKILL_FORMS if rng.random() < 0.6 else SKILL_FORMS[:2])
        write(folder / root / name / "SKILL.md", form(name))
    for number, description in enumerate(ODD_DESCRIPTIONS if count else []):
        write(folder / f"skills/odd{number}/SKILL.md", skill_text(f"odd{number}", description))
    settings = {"workspace": str(folder), "model": rng.choice(["mock/large", "mock/small"])}
    if rng.random() < 0.6:
        settings["bootstrapMaxChars"] = rng.choice([1, 30, 90, 130, 200, 1_000, 7_001])
    if rng.random() < 0.5 or settings["model"] == "mock/small":
        settings["bootstrapTotalMaxChars"] = rng.choice([70, 300, 2_000, 9_000])
    return settings
