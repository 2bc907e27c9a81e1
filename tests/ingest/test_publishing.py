"""Staged files become artifacts with a receipt, or a failure record."""

import hashlib
import json
import os
import shutil

import pytest

from clawline_ingest.publishing import ingest
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.jobs import Ingest
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted
from clawline_shared.layout import Layout

SCOPE = Scope(workflow="wf-1", task="t1", run="r1")
WORK = Ingest(duty="development", turn=1, asked=False)
VALID = '{"summary": "Done."}'


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path)


@pytest.fixture
def staged(layout):
    path = layout.worktree(*SCOPE.parts) / ".agent-raw/result.json"
    path.parent.mkdir(parents=True)
    return path


def record(layout, name):
    return json.loads((layout.artifacts(*SCOPE.parts) / ".orchestrator-ingest" / name).read_bytes())


def test_a_receipt_has_the_hashes_and_the_cleaning(layout, staged):
    staged.write_text(f"Sure.\n```json\n{VALID}\n```", "utf-8-sig")
    ingest(layout, SCOPE, WORK)
    published = (layout.artifacts(*SCOPE.parts) / "output/result.json").read_bytes()
    assert json.loads(published) == {"summary": "Done."}
    assert record(layout, "receipt.json")["files"] == [
        {
            "path": "result.json",
            "raw_sha256": hashlib.sha256(staged.read_bytes()).hexdigest(),
            "sha256": hashlib.sha256(published).hexdigest(),
            "size": len(published),
            "cleaning": ["decoded utf-8-sig", "removed a code fence", "removed surrounding text"],
        }
    ]


def test_a_failure_keeps_the_raw_file_and_is_recorded_once_without_its_secret(layout, staged):
    secret = "ghp_" + "a1" * 18
    staged.write_text(json.dumps({"summary": [secret]}))
    raw = staged.read_bytes()
    first = ingest(layout, SCOPE, WORK)
    staged.write_text(VALID)
    assert ingest(layout, SCOPE, WORK) == first
    failure = record(layout, "result.json.failure.json")
    assert record(layout, "validation-errors.jsonl") == failure
    assert failure.items() >= {"agent": "developer-agent", **SCOPE.model_dump()}.items()
    assert failure["raw_sha256"] == hashlib.sha256(raw).hexdigest()
    assert failure["excerpt"] == '{"summary": ["[redacted]"]}'
    assert secret not in json.dumps(failure)
    assert failure["time"]
    assert (layout.artifacts(*SCOPE.parts) / ".agent-raw/turn-1/result.json").read_bytes() == raw


def linked_folder(staged, outside):
    shutil.rmtree(staged.parent)
    staged.parent.symlink_to(outside.parent)


@pytest.mark.parametrize(
    "plant",
    [
        lambda staged, outside: staged.symlink_to(outside),
        lambda staged, outside: staged.hardlink_to(outside),
        lambda staged, outside: os.mkfifo(staged),
        lambda staged, outside: staged.mkdir(),
        linked_folder,
    ],
)
def test_only_a_plain_file_is_read(layout, staged, tmp_path, plant):
    (tmp_path / "result.json").write_text(VALID)
    plant(staged, tmp_path / "result.json")
    ingested = ingest(layout, SCOPE, WORK)
    assert ([each.code for each in ingested.rejections], ingested.artifacts) == (
        ["UNSAFE_FILE"],
        {},
    )


@pytest.mark.parametrize("name", ["../result.json", "/etc/hostname", "a/../../b", ""])
def test_a_path_cannot_leave_its_folder(staged, name):
    with pytest.raises(ClawlineError) as refused:
        read_untrusted(staged.parent, name, 100)
    assert refused.value.code == "PATH_ESCAPE"


def test_a_huge_file_is_refused_unread(layout, staged):
    staged.touch()
    os.truncate(staged, 1 << 40)
    assert ingest(layout, SCOPE, WORK).rejections[0].code == "OUTPUT_TOO_LARGE"
    staged.unlink()


@pytest.mark.parametrize(
    ("finding", "error"),
    [
        ({"line": "3"}, "$.findings[0].line: '3' is not valid"),
        ({"line": True}, "$.findings[0].line: True is not valid"),
        ({"line": 3.0}, "findings.0.line: Input should be a valid integer"),
        ({"problem": " "}, "$.findings[0].problem: ' ' does not match"),
    ],
)
def test_no_field_is_converted(layout, staged, finding, error):
    findings = [{"severity": "minor", "file": "a", "problem": "b", **finding}]
    staged.write_text(json.dumps({"verdict": "APPROVE", "summary": "So.", "findings": findings}))
    (rejection,) = ingest(layout, SCOPE, WORK.but(duty="review")).rejections
    assert rejection.errors[0].startswith(error)
