"""The demo's agents. They follow this script and call no model. It runs in the sandbox.

On purpose, the requirement agent's first output breaks its schema, and the first discount
function accepts more than 100 percent.
"""

import json
import shutil
from pathlib import Path
from typing import Any

Outputs = dict[str, Any]

CHANGES = Path(__file__).parent / "changes"
DISCOUNT, MONEY = "Add percentage discounts", "Format cents as dollars"


def apply(*changes: str) -> None:
    for change in changes:
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHANGES / change, "repo", ignore=skipped, dirs_exist_ok=True)


def requirements(task: Outputs) -> Outputs:
    criteria = [
        {"id": "AC-1", "text": "discounted(1000, 25) is 750"},
        {"id": "AC-2", "text": "A percentage outside 0 to 100 raises ValueError"},
        {"id": "AC-3", "text": "as_dollars(123450) is $1,234.50"},
        {
            "id": "AC-4",
            "text": "The README describes discounts",
            "verify": "review" if task["repair"] else "by reading",
        },
    ]
    return {"summary": "Discounts, and prices as text.", "criteria": criteria}


def design(task: Outputs) -> Outputs:
    plan = [
        ("T1", DISCOUNT, "Write basket/discounts.py and the README.", ["AC-1", "AC-2", "AC-4"]),
        ("T2", MONEY, "Write basket/money.py.", ["AC-3"]),
    ]
    fields = ("id", "title", "instructions", "criteria")
    lines = [json.dumps(dict(zip(fields, row, strict=True))) + "\n" for row in plan]
    Path(".agent-raw/tasks.jsonl").write_text("".join(lines))
    return {"approach": "Two independent modules.", "test_strategy": "tests/test_prices.py"}


def development(task: Outputs) -> Outputs:
    whole_request = ["discount", "money"]
    changes = {DISCOUNT: ["discount"], MONEY: ["money"]}.get(task["title"], whole_request)
    if task["phase"] == "DEVELOPER_REWORK":
        # In the fast flow no test agent follows, so the developer adds the tests.
        changes = ["fix"] if Path("input/design.json").exists() else ["fix", "tests"]
    apply(*changes)
    return {"summary": task["title"]}


def review(task: Outputs) -> Outputs:
    findings = []
    if "<= 100" not in Path("repo/basket/discounts.py").read_text():
        problem = "A discount over 100 percent gives a negative price"
        place = {"file": "basket/discounts.py", "line": 3}
        findings.append({"severity": "blocker", **place, "problem": problem})
    return {
        "verdict": "REQUEST_CHANGES" if findings else "APPROVE",
        "summary": "A scripted review.",
        "findings": findings,
        "citations": [{"criterion": "AC-4", "file": "README.md", "line": 5}],
    }


def testing(task: Outputs) -> Outputs:
    apply("tests")
    tests = {"AC-1": "percentage_off", "AC-2": "percentage_out_of_range", "AC-3": "dollars"}
    coverage = [
        {"criterion": criterion, "tests": [f"tests/test_prices.py::PriceTest::test_{name}"]}
        for criterion, name in tests.items()
    ]
    return {"summary": "One test for each criterion.", "coverage": coverage}


def triage(task: Outputs) -> Outputs:
    return {"target": "UNKNOWN", "reason": "The demo's script does not cover this failure."}


def release(task: Outputs) -> Outputs:
    return {
        "decision": "GO",
        "reason": "It only adds two functions (a scripted decision).",
        "notes": "A basket's price can now be discounted, and shown in dollars.",
        "rollback": "Revert the branch's commits.",
    }


if __name__ == "__main__":
    duties = [requirements, design, development, review, testing, triage, release]
    given = json.loads(Path("input/task.json").read_text())
    result = {duty.__name__: duty for duty in duties}[given["duty"]](given)
    Path(".agent-raw/result.json").write_text(json.dumps(result))
