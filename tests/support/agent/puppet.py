"""A scripted agent for the `command` runtime. It runs in the sandbox.

Left alone it adds `double` to the calculator, faultlessly. The request's second line may hold
rules, as JSON. The first rule whose keys match input/task.json, and whose `when` command
succeeds, replaces any of: `run` (a command in repo/), `result` and `plan` (what is staged).
"""

import json
import subprocess
import sys
from pathlib import Path

DOUBLE = r"grep -q double calc.py || printf '\ndef double(a):\n    return 2 * a\n' >> calc.py"
TEST = """cat > tests/test_double.py <<END
import unittest
from calc import double

class DoubleTest(unittest.TestCase):
    def test_double(self):
        self.assertEqual(double(4), 8)
END"""

FAULTLESS = {
    "requirements": {
        "result": {"summary": "Doubling.", "criteria": [{"id": "AC-1", "text": "double(4) is 8"}]}
    },
    "design": {
        "result": {"approach": "One function.", "test_strategy": "One test."},
        "plan": [{"id": "T1", "title": "Add double", "instructions": "Go.", "criteria": ["AC-1"]}],
    },
    "development": {"run": DOUBLE, "result": {"summary": "Done. All tests pass."}},
    "review": {"result": {"verdict": "APPROVE", "summary": "Fine.", "findings": []}},
    "testing": {
        "run": TEST,
        "result": {
            "summary": "All tests pass.",
            "coverage": [{"criterion": "AC-1", "tests": ["DoubleTest::test_double"]}],
        },
    },
    "triage": {"result": {"target": "DEVELOPER_REWORK", "reason": "The code is wrong."}},
    "release": {
        "result": {"decision": "GO", "reason": "Safe.", "notes": "New.", "rollback": "Revert."}
    },
}


def shell(command):
    return subprocess.run(command, shell=True, cwd="repo").returncode


def main():
    task = json.loads(Path("input/task.json").read_text())
    rules = json.loads(Path("input/request.md").read_text().partition("\n")[2] or "[]")
    matching = (
        rule
        for rule in rules
        if all(rule.get(key, value) == value for key, value in task.items())
        and shell(rule.get("when", "true")) == 0
    )
    step = FAULTLESS[task["duty"]] | next(matching, {})
    if (result := step["result"]) is not None:
        text = result if isinstance(result, str) else json.dumps(result)
        Path(".agent-raw/result.json").write_text(text)
    if "plan" in step:
        Path(".agent-raw/tasks.jsonl").write_text("\n".join(map(json.dumps, step["plan"])))
    sys.exit(shell(step.get("run", "true")))


if __name__ == "__main__":
    main()
