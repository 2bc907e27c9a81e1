"""Text from users and agents stays text, and loses its secrets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from clawline.markdown import _table
from clawline_shared.redaction import find_secrets, mask_secrets
from clawline_shared.text import fenced, printable

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
markup = st.lists(
    st.sampled_from([*"\\`*_[]()<>|~&#!\n -=:a1", "```", "<b>", "&lt;", "\x1b[2J"])
).map("".join)
SECRETS = ["ghp_" + "a1" * 18, "AKIA" + "Q7" * 8, "sk-ant-" + "b2" * 20, "xoxb-1" + "c3" * 10]


@given(markup)
def test_no_text_becomes_markup_in_a_report(text):
    tokens = MARKDOWN.parse(_table("Title", ["A", "B"], [[text, "end"]])[1])
    cells = [token.children for token in tokens if token.type == "inline"]
    assert len(cells) == 4
    assert cells[3][0].content == "end"
    assert {child.type for child in cells[2]} <= {"text"}
    assert "".join(child.content for child in cells[2]) == " ".join(printable(text).split())


@given(markup)
def test_no_text_closes_its_fence(text):
    assert [token.type for token in MARKDOWN.parse(fenced(text) + "\n# End")][:2] == [
        "fence",
        "heading_open",
    ]


def test_no_text_controls_the_terminal():
    assert printable("a\x1b[2Jb\x1b]0;title\x07\r\x9b\u202e\n\t界") == "ab]0;title\n\t界"


@given(st.sampled_from(SECRETS), st.text(), st.sampled_from(" \n\"'=:("), st.text())
def test_a_secret_is_found_and_masked_in_any_text(secret, before, gap, after):
    text = f"{before}{gap}{secret}{gap}{after}"
    assert secret in [match[0] for _, match in find_secrets(text)]
    assert secret[-12:] not in mask_secrets(text)


@pytest.mark.parametrize(
    "text",
    [
        "task-runner-with-a-very-long-name-2",
        "AKIAIOSFODNN7EXAMPLE",
        "password = os.environ['P']",
        "f" * 40,
    ],
)
def test_ordinary_code_does_not_block_a_commit(text):
    assert not find_secrets(text)
