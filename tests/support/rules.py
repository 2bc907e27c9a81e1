"""Rules for the scripted agent. See agent/puppet.py."""

BREAK_ADD = "sed -i 's/a + b/a - b/' calc.py"
MEND_ADD = "sed -i 's/a - b/a + b/' calc.py"
BLOCKER = {"severity": "blocker", "file": "calc.py", "line": 4, "problem": "No docstring"}
FAILING = "\n    def test_old(self):\n        self.fail()\n"
UNDECIDED = "! test -e ../input/decisions.txt"


def first(run):
    return {"phase": "DEVELOPMENT", "run": run}


def rework(run):
    return {"phase": "DEVELOPER_REWORK", "run": run}


def review(*findings, verdict="APPROVE", citations=(), **match):
    result = {"verdict": verdict, "summary": "Seen.", "findings": findings, "citations": citations}
    return {"duty": "review", "result": result, **match}


def criteria(*listed):
    ids = [each["id"] for each in listed]
    plan = [{"id": "T1", "title": "Add double", "instructions": "Go.", "criteria": ids}]
    return [
        {"duty": "requirements", "result": {"summary": "All.", "criteria": listed}},
        {"duty": "design", "plan": plan},
    ]
