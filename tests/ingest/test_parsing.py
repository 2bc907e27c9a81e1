"""What ingest makes of an agent's bytes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from clawline.main import app
from clawline_ingest.parsing import MAX_BYTES, MAX_DEPTH
from clawline_ingest.verdict import Accepted, Refused, judge, validator_of
from clawline_shared.errors import ClawlineError
from tests.support.components import REFERENCE, reference

ANYTHING = validator_of({})
CASES = REFERENCE / "cases/ingest.json"
CASE_NAMES = (
    [c["name"] for c in json.loads(CASES.read_bytes())["cases"]] if CASES.exists() else [""]
)

scalars = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e9, 1e9)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10
)
objects = st.dictionaries(st.text(), values, min_size=1, max_size=4)
prose = st.text(st.characters(exclude_characters="{}[]`\0\ufeff", exclude_categories=["Cs"]))


def verdict(text, *, lines=False):
    found = judge(text.encode() if isinstance(text, str) else text, ANYTHING, lines=lines)
    return found.value if isinstance(found, Accepted) else found.code


@pytest.mark.parametrize("name", CASE_NAMES)
def test_validate_gives_each_reference_case_its_value_or_code(name, tmp_path):
    cases = json.loads(reference("cases/ingest.json").read_bytes())
    case = next(each for each in cases["cases"] if each["name"] == name)
    (tmp_path / "schema.json").write_text(json.dumps(cases["schema"]))
    (tmp_path / "out.json").write_bytes(case["text"].encode(case["encoding"]))
    arguments = [
        "validate",
        f"{tmp_path}/out.json",
        "--schema",
        f"{tmp_path}/schema.json",
        "--json",
    ]
    done = CliRunner().invoke(app, arguments)
    if "code" in case:
        assert done.exception.code == case["code"]
    else:
        assert json.loads(done.stdout) == {"ok": True, "value": case["value"]}


@given(objects, prose, prose, st.sampled_from(["", "```", "```json"]), st.sampled_from([None, 2]))
def test_one_value_survives_any_prose_and_fence(value, before, after, fence, indent):
    text = "\n".join([before, fence, json.dumps(value, indent=indent), fence[:3], after])
    assert verdict(text) == value


@given(objects, st.sampled_from(["utf-8-sig", "utf-16", "utf-16-le", "utf-32"]))
def test_encoding_and_line_endings_do_not_matter(value, encoding):
    text = json.dumps(value, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert verdict(text.encode(encoding)) == value


@given(objects, st.data())
def test_a_value_that_is_cut_anywhere_is_named_as_truncated(value, data):
    text = json.dumps(value)
    assert (
        verdict("Here:\n" + text[: data.draw(st.integers(1, len(text) - 1))]) == "OUTPUT_TRUNCATED"
    )


@given(objects, objects, prose)
def test_of_two_values_neither_is_chosen(first, second, between):
    assert verdict(f"{json.dumps(first)}{between}{json.dumps(second)}") == "AMBIGUOUS_JSON_VALUES"


@given(st.binary() | st.text('{}[]",:\\u0d8 \n`tn1e-').map(str.encode), st.booleans())
def test_any_bytes_get_a_verdict_and_what_is_published_reads_back(raw, lines):
    found = judge(raw, ANYTHING, lines=lines)
    assert isinstance(found, Refused) or verdict(found.data, lines=lines) == found.value


@given(st.lists(objects, min_size=1, max_size=4), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_json_lines_keep_every_record_or_none(records, ending):
    text = ending.join(json.dumps(each, ensure_ascii=False) for each in records)
    assert verdict(text, lines=True) == records
    assert verdict(f"Tasks:\n```jsonl\n{text}\n```\n", lines=True) == records
    assert verdict(text[:-1], lines=True) == "OUTPUT_TRUNCATED"
    assert verdict(f"{text}\nand so on", lines=True) == "JSON_PARSE_ERROR"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "OUTPUT_TOO_DEEP"),
        ('{"a":' * 1_000_000, "OUTPUT_TOO_DEEP"),
        (" " * MAX_BYTES + "1", "OUTPUT_TOO_LARGE"),
        ('{"a": ' + "9" * 100_000 + "}", "JSON_PARSE_ERROR"),
        ('{"a": 1e999}', "JSON_PARSE_ERROR"),
        ('{"a": "\\ud800"}', "JSON_PARSE_ERROR"),
        (b'{"a": "caf\xe9"}', "BAD_ENCODING"),
        ("{ x " * 500_000, "JSON_PARSE_ERROR"),
    ],
    ids=range(8),
)
def test_input_past_a_limit_is_refused(text, code):
    assert verdict(text) == code


def test_the_deepest_allowed_value_is_taken():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert verdict(text) == json.loads(text)


def test_a_schemas_reference_is_never_fetched():
    with pytest.raises(ClawlineError, match="Put it in the same file"):
        judge(b"{}", validator_of({"$ref": "other.json"}), lines=False)
