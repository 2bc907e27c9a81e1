"""What a workflow's scripted agents do, and so how it must end, whatever is killed meanwhile.

No rule counts attempts, since a kill may add one.
"""

from dataclasses import dataclass, field

from tests.support.agent.puppet import DOUBLE
from tests.support.stack import DELIVERED

_FAST = ["DEVELOPMENT", "CODE_REVIEW", "FINAL_REPORT"]
_PLANNED = ["REQUIREMENTS", "REQUIREMENT_GATE", "ARCHITECTURE", "ARCHITECTURE_GATE"]
_TESTED = ["TESTING", "TEST_CODE_REVIEW", "RELEASE_VERIFICATION", "FINAL_REPORT"]
_BLOCKER = {"severity": "blocker", "file": "calc.py", "problem": "It has no note."}
_TASKS = [{"id": n, "title": n, "instructions": "Go.", "criteria": ["AC-1"]} for n in ("T1", "T2")]


@dataclass(frozen=True)
class Story:
    flow: str
    phases: list[str]
    files: list[str]
    rules: list[dict] = field(default_factory=list)
    # What a person does when it stops for one.
    decision: str | None = None
    checkpoints: list[str] = field(default_factory=list)
    outcome: str = DELIVERED


STORIES = [
    Story("fast", _FAST, ["calc.py"]),
    Story("fast", _FAST, ["calc.py"], [{"duty": "review", "turn": 1, "result": {"verdict": 7}}]),
    Story(
        "fast",
        ["DEVELOPMENT", "CODE_REVIEW", "DEVELOPER_REWORK", "CODE_REVIEW", "FINAL_REPORT"],
        ["calc.py", "note.txt"],
        [
            {"phase": "DEVELOPER_REWORK", "run": "echo > note.txt"},
            {
                "duty": "review",
                "when": "! test -e note.txt",
                "result": {"verdict": "REQUEST_CHANGES", "summary": "No.", "findings": [_BLOCKER]},
            },
        ],
    ),
    Story(
        "standard",
        [*_PLANNED, "DEVELOPMENT", "CODE_REVIEW", *_TESTED],
        ["b.txt", "calc.py", "tests/test_double.py"],
        [
            {"duty": "design", "plan": _TASKS},
            {"title": "T1", "run": DOUBLE},
            {"title": "T2", "run": "echo > b.txt"},
        ],
        decision="approve",
        checkpoints=["requirements"],
    ),
    Story(
        "fast",
        ["DEVELOPMENT"],
        [],
        [{"duty": "development", "run": "exit 127"}],
        decision="cancel",
        outcome="CANCELLED",
    ),
]
