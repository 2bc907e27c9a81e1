"""Edits keep every other byte, whatever the layout of the file."""

import json

import pyjson5
from hypothesis import given
from hypothesis import strategies as st

from clawline_agent_runner.installer import json5_text

BLANK = st.sampled_from(["", " ", "\n  ", "\r\n\t", " /* a, } */ ", " // it's {\n"])
WORDS = st.sampled_from(["1", "-0x1F", "true", "null", "'a, // b'", '"\\"}"', '"中文"'])


@st.composite
def objects(draw, depth=2):
    values = WORDS | st.just("[ 1, /* ] */ 2, ]") | (objects(depth - 1) if depth else WORDS)
    keys = draw(st.lists(st.sampled_from(["a", "'b c'", '"d:"', "$e"]), unique=True))
    members = [
        f"{draw(BLANK)}{key}{draw(BLANK)}:{draw(BLANK)}{draw(values)}{draw(BLANK)}" for key in keys
    ]
    trailing = "," * (bool(keys) and draw(st.booleans()))
    return f"{{{','.join(members)}{trailing}{draw(BLANK)}}}"


def comments(text):
    return text.count("/* a, } */"), text.count("// it's {")


@given(objects(), st.sampled_from([1, "x", {"k": ["v"]}, []]))
def test_adding_and_removing_a_key_changes_nothing_else(text, value):
    added = json5_text.add(text, [], "new", value)
    assert pyjson5.decode(added) == pyjson5.decode(text) | {"new": value}
    removed = json5_text.remove(added, ["new"])
    assert "".join(removed.split()) == "".join(text.split())
    assert pyjson5.decode(removed) == pyjson5.decode(text)
    assert comments(added) == comments(text)


@given(objects(), st.data())
def test_any_key_can_be_replaced_or_removed(text, data):
    before = pyjson5.decode(text)
    key = data.draw(st.sampled_from([*before, None]))
    if key is not None:
        assert pyjson5.decode(json5_text.replace(text, [key], [3])) == before | {key: [3]}
        del before[key]
        assert pyjson5.decode(json5_text.remove(text, [key])) == before


def test_a_plain_json_file_stays_json_with_its_line_ends():
    text = '{\r\n    "a": [1]\r\n}\r\n'
    edited = json5_text.add(json5_text.add(text, [], "b", {"c": 1}), ["a"], None, 2)
    assert json.loads(edited) == {"a": [1, 2], "b": {"c": 1}}
    assert edited.count("\n") == edited.count("\r\n")
