"""The allow-list and the masking, with no services."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawline_agent_runner.conversations.allow_list import allowed, draft_of
from clawline_monitor.markdown import tree_of
from clawline_shared.public_text import Masker
from clawline_shared.settings import Settings
from clawline_shared.text import abridge, one_line

# `QZ` is in every part of each secret, and in no other text of these tests.
OWN_KEY = "QZ a key QZ of no known QZ shape"
HOME = "/opt/QZ home/QZ"
SECRETS = [
    OWN_KEY,
    "sk-QZ1QZ2QZ3QZ4QZ5QZ6QZ7QZ8QZ9",
    "ghp_" + "QZ1" * 12,
    "AKIA" + "QZ" * 8,
    "Bearer QZ1.QZ2.QZ3.QZ4.QZ5",
    "password=QZ1QZ2QZ3",
    "https://me:QZ1QZ2@example.invalid",
    "-----BEGIN PRIVATE KEY-----\nQZ1QZ2\nQZ3QZ4\n-----END PRIVATE KEY-----",
    "sk-QZ1…QZ23",
    f"{HOME}/runtime/QZ",
    "/home/QZ/QZ.txt",
    "file:///QZ/QZ",
    "C:\\Users\\QZ",
    "D:/QZ/QZ",
    "~/QZ",
    "<think>QZ\nQZ</think>",
    "<THINKING>QZ<think>QZ</think>QZ</THINKING>",
    '<tool_call id="1">\nQZ\n</tool_call>',
]
PROSE = st.text("abc 中文\n*#>.,", max_size=20)
AROUND = st.sampled_from(
    [(" ", " "), ("是", "。"), ("`", "`"), ('"', '"'), ("\n", "\n"), ("(", ")")]
)
SECRET_IN_PROSE = st.builds(
    lambda before, around, secret: f"{before}{around[0]}{secret}{around[1]}",
    PROSE,
    AROUND,
    st.sampled_from(SECRETS),
)
LEAKY = st.lists(SECRET_IN_PROSE, min_size=1, max_size=3).map("".join)


@pytest.fixture(scope="module")
def mask():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENCLAW_LLM_API_KEY_ENV", "Oddly_named")
        patch.setenv("ODDLY_NAMED", OWN_KEY)
        return Masker(Settings(home=HOME))


def reply(*pieces):
    return {"role": "assistant", "content": [{"type": "text", "text": each} for each in pieces]}


@given(LEAKY, st.data())
def test_no_part_of_a_secret_shows_however_a_reply_is_split(mask, text, data):
    for length in range(len(text) + 1):
        assert "QZ" not in draft_of(text[:length], mask)
    cut = data.draw(st.integers(0, len(text)))
    said = allowed(reply(f"Here: {text[:cut]}", text[cut:]), mask, with_person=False)
    assert said.text.startswith("Here:")
    assert "QZ" not in said.text


@given(PROSE.filter(str.strip))
def test_plain_words_show_whole(mask, text):
    assert allowed({"role": "user", "content": text}, mask, with_person=True).text == text.strip()
    assert draft_of(f"{text}\nunfinished", mask) == text.strip()


@given(
    role=st.sampled_from(["user", "assistant", "system", "toolResult", "custom", None]),
    kind=st.sampled_from(["thinking", "toolCall", "image", "reasoning", "new", None]),
    field=st.sampled_from(["text", "thinking", "content", "arguments", "errorMessage", "details"]),
    with_person=st.booleans(),
)
def test_only_the_text_blocks_of_two_roles_pass(mask, role, kind, field, with_person):
    blocks = [{"type": kind, field: "QZ"}, {"type": "text", "text": "seen", "extra": "QZ"}]
    said = allowed({field: "QZ", "role": role, "content": blocks}, mask, with_person=with_person)
    passes = role == "assistant" or (role == "user" and with_person)
    assert (said and said.text) == ("seen" if passes else None)


@pytest.mark.parametrize(
    ("row", "with_person", "kind"),
    [
        ({"role": "user", "idempotencyKey": "wf-1-r1-turn1:user"}, False, None),
        ({"role": "user", "idempotencyKey": "wf-1-r1-turn12:user"}, False, "repair"),
        ({"role": "user", "idempotencyKey": "wf-1-wake3:user"}, True, "wake"),
        ({"role": "user", "provenance": {"kind": "internal_system"}}, True, None),
        ({"role": "user", "provenance": {"kind": "inter_session"}}, True, None),
        ({"role": "assistant", "stopReason": "error"}, True, "failure"),
    ],
)
def test_what_no_person_or_agent_said_is_dropped_or_replaced(mask, row, with_person, kind):
    said = allowed({**row, "content": "QZ"}, mask, with_person=with_person)
    assert (said and said.kind) == kind
    assert "QZ" not in repr(said)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("QZ</think>The answer.", "The answer."),
        ("The answer.<think>QZ", "The answer."),
        ("ticket 0123456789abcdef01234567.", "ticket [redacted]."),
        ("clw" + "0" * 48, "[redacted]"),
        ("sk-QZ1QZ2QZ3\x00QZ4QZ5QZ6QZ7QZ8QZ9", "[redacted]"),
        ("cwd:/home/QZ and _/tmp/QZ", "cwd:[path] and _[path]"),
        ("half an emoji \ud83d", "half an emoji ?"),
        *(
            (harmless, harmless)
            for harmless in (
                "GET /api/users/7 reads src/data/users.py",
                "https://example.invalid/home/page",
                "commit " + "0123456789" * 4,
                "Set max_tokens to 4096",
            )
        ),
    ],
)
def test_masking_takes_the_secret_and_leaves_the_rest(mask, text, shown):
    assert allowed(reply(text), mask, with_person=False).text == shown


@pytest.mark.parametrize("secret", [OWN_KEY, "sk-" + "QZ1" * 12, "ghp_" + "QZ1" * 12])
def test_a_secret_that_was_cut_short_before_it_was_masked_does_not_show(mask, secret):
    for kept in range(8, len(secret)):
        assert mask(one_line(f"Use {secret} now", kept + 5)) == "Use [redacted]…"
    assert mask("The implementation… went on") == "The implementation… went on"


def test_neither_half_of_a_key_shows_beside_a_part_that_was_left_out(mask):
    shown = mask(abridge("Use sk-" + "QZ1" * 40 + " now", 60))
    assert shown.split("\n")[::2] == ["Use [redacted]", "[redacted] now"]


def test_a_reply_too_long_for_a_message_keeps_its_start_and_its_end(mask):
    said = allowed(reply("Start " + "中" * 400_000 + " end"), mask, with_person=False)
    assert said.text.startswith("Start 中")
    assert said.text.endswith("中 end")
    assert len(said.text.encode()) < 1_000_000


def nodes(tree):
    for node in tree:
        if isinstance(node, list):
            yield node
            yield from nodes(node[2:])


MARKUP = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "![a](https://example.invalid/a.png)",
    "[a](javascript:alert(1))",
    "[a](JaVa&#83;cript:alert(1))",
    "[a](data:text/html,x)",
    "[a](//example.invalid)",
    '[a](https://example.invalid "x\\" onclick=\\"y")',
    "<https://example.invalid>",
    *["*", "**", "`", "```", ">", "-", "3.", "#", "|", "---", "[", "]", "(", ")", "\\"],
    "\n",
    "\n\n",
    " ",
]


@given(st.lists(st.sampled_from(MARKUP), max_size=12).map("".join))
def test_markdown_gives_only_harmless_elements(text):
    harmless = "p h1 h2 h3 h4 h5 h6 blockquote ul ol li em strong a pre code br hr"
    for tag, attributes, *_ in nodes(tree_of(text)):
        assert tag in {*harmless.split(), "table", "thead", "tbody", "tr", "th", "td"}
        assert set(attributes) <= {"href", "start"}
        assert attributes.get("href", "https://").startswith("https://")


def test_markdown_keeps_its_structure_and_shows_html_as_text():
    assert tree_of("**a** <b>\n\n2. `c`") == [
        ["p", {}, ["strong", {}, "a"], " <b>"],
        ["ol", {"start": 2}, ["li", {}, ["code", {}, "c"]]],
    ]
