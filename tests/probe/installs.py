"""Small OpenClaw installs for tests. Their stores are real files in OpenClaw's layout."""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

from clawline_probe.install import Target
from clawline_probe.probing import Probe
from clawline_probe.selection import Selection
from clawline_probe.views import probe_view

OLD, NEW = "2026.3.13", "2026.9.6"
MAIN = "agent:main:main"
# Made here, so that no scanner takes this file for a leak.
KEY = "sk-" + "a1B2c3D4" * 5
FILES = {
    "AGENTS.md": "# Ferry desk\n\nYou sell ferry tickets and help passengers.\n\n- Never oversell.",
    "SOUL.md": "Be brief.",
    "IDENTITY.md": "- **Name:** Tern",
}
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session_nodes (
    session_key TEXT PRIMARY KEY, current_session_id TEXT, entry_json TEXT, updated_at INTEGER);
CREATE INDEX IF NOT EXISTS by_time ON session_nodes (updated_at DESC, session_key);
CREATE TABLE IF NOT EXISTS transcript_events (
    session_id TEXT, seq INTEGER, event_json TEXT, event_zstd BLOB, PRIMARY KEY (session_id, seq));
CREATE TABLE IF NOT EXISTS trajectory_runtime_events (
    session_id TEXT, seq INTEGER, event_json TEXT, PRIMARY KEY (session_id, seq));
CREATE TABLE IF NOT EXISTS auth_profile_store (secret TEXT);
"""


def skill_text(name, description="Looks up a timetable.", extra=""):
    return f"---\nname: {name}\ndescription: {description}\n{extra}---\n\nSteps for {name}.\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def codes(view):
    return [finding["code"] for finding in view["findings"]]


def finding(view, code):
    (only,) = (one for one in view["findings"] if one["code"] == code)
    return only


def file_row(view, name):
    return next(file for file in view["projectContext"] if file["name"] == name)


def fingerprint_tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


class Install:
    def __init__(self, home, version=NEW, files=FILES):
        self.home, self.version = home, version
        self.state = home / ".openclaw"
        self.workspace = self.state / "workspace"
        self.database = self.state / "agents/main/agent/openclaw-agent.sqlite"
        self.sessions_json = self.state / "agents/main/sessions/sessions.json"
        self.history = home / "clawline/runtime/probe"
        self.workspace.mkdir(parents=True)
        self.configure()
        for name, content in files.items():
            self.write(name, content)

    def configure(self, defaults=(), **sections):
        agents = sections.pop("agents", {}) | {
            "defaults": {"skipBootstrap": True, **dict(defaults)}
        }
        config = {"meta": {"lastTouchedVersion": self.version}, "agents": agents, **sections}
        write(self.state / "openclaw.json", json.dumps(config))

    def write(self, name, content):
        return write(self.workspace / name, content)

    def add_skill(self, name, *details, **extra):
        return self.write(f"skills/{name}/SKILL.md", skill_text(name, *details, **extra))

    def edit_later(self, name, content):
        """An edit whose time is plainly after any run so far."""
        later = time.time() + 5
        os.utime(self.write(name, content), (later, later))

    def prompt(self, skills=(), early_line="Tools are listed here."):
        """A stand-in with OpenClaw's headings and frames, and none of its text."""
        blocks = "".join(f"\n## {path}\n{path.read_text()}" for path in self._files())
        end = "\n<!-- /openclaw:attempt:STABLE -->" if self.version == NEW else ""
        return (
            f"An assistant.\n## Tooling\n{early_line}\n## Safety\n{'Take care. ' * 60}\n## Skills"
            f"\n{self._skills_list(skills)}\n## Documentation\nSee the manual.\n# Project Context"
            f"{blocks}{end}\n## Silent Replies\nStay quiet.\n## Runtime\nagent=main"
        )

    def entry(self, key=MAIN, *, prompt=None, skills=(), tools=(("read", 200),), at_ms=None):
        """What OpenClaw stores after a run on small ASCII files."""
        prompt = self.prompt(skills) if prompt is None else prompt
        at_ms = at_ms or time.time_ns() // 10**6 + 1
        session_id = hashlib.sha256(key.encode()).hexdigest()[:32]
        digest = (
            {"hash": hashlib.sha256(prompt.encode()).hexdigest()} if self.version == NEW else {}
        )
        sizes = {path: len(path.read_text()) for path in self._files()}
        report = {
            "generatedAt": at_ms,
            "model": "scripted",
            "workspaceDir": str(self.workspace),
            "systemPrompt": {"chars": len(prompt), **digest},
            "injectedWorkspaceFiles": [
                {"name": path.name, "path": str(path), "rawChars": size, "injectedChars": size}
                for path, size in sizes.items()
            ],
            "skills": {"entries": [{"name": n, "blockChars": len(self._block(n))} for n in skills]},
            "tools": {
                "schemaChars": sum(size for _, size in tools),
                "entries": [{"name": n, "summaryChars": 50, "schemaChars": s} for n, s in tools],
            },
        }
        return {
            "sessionId": session_id,
            "updatedAt": at_ms,
            "totalTokens": 1234,
            "skillsSnapshot": {"prompt": self._skills_list(skills)},
            "systemPromptReport": report,
        }

    def record_run(self, key=MAIN, *, traced=False, reply=None, **options):
        entry = self.entry(key, **options)
        self.store({key: entry})
        message = json.dumps(
            {"message": {"role": "assistant", "stopReason": "stop", **(reply or {})}}
        )
        when = datetime.fromtimestamp(entry["updatedAt"] / 1000, UTC).isoformat()
        prompt = options.get("prompt") or self.prompt(options.get("skills", ()))
        session_id = entry["sessionId"]
        if self.version == OLD:
            write(self.sessions_json.with_name(f"{session_id}.jsonl"), message + "\n")
            event = {
                "sessionId": session_id,
                "ts": when,
                "stage": "session:loaded",
                "system": prompt,
            }
            if traced:
                trace = self.state / "logs/cache-trace.jsonl"
                earlier = trace.read_text() if trace.exists() else ""
                write(trace, f"{earlier}{json.dumps(event, separators=',:')}\n")
            return entry
        row = (session_id, entry["updatedAt"])
        self.sql("INSERT OR REPLACE INTO transcript_events VALUES (?, ?, ?, NULL)", (*row, message))
        if traced:
            event = {"type": "context.compiled", "ts": when, "data": {"systemPrompt": prompt}}
            self.sql(
                "INSERT INTO trajectory_runtime_events VALUES (?, ?, ?)", (*row, json.dumps(event))
            )
        return entry

    def store(self, entries):
        if self.version == OLD:
            kept = json.loads(self.sessions_json.read_text()) if self.sessions_json.exists() else {}
            write(self.sessions_json, json.dumps(kept | entries, indent=2))
            return
        rows = ((k, e["sessionId"], json.dumps(e), e["updatedAt"]) for k, e in entries.items())
        self.sql("INSERT OR REPLACE INTO session_nodes VALUES (?, ?, ?, ?)", *rows)

    def sql(self, statement, *rows):
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.database)) as db, db:
            db.executescript(SCHEMA)
            db.executemany(statement, rows)

    def prober(self, **target):
        return Probe(Target(**{"state_dir": self.state} | target), self.history)

    def probe(self, **selection):
        return probe_view(self.prober().harness(Selection(**selection)))

    def run(self, *arguments):
        return clawline_probe(self.home, *arguments)

    def _files(self):
        names = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "MEMORY.md")
        return [self.workspace / name for name in names if (self.workspace / name).exists()]

    def _block(self, name):
        text = (self.workspace / "skills" / name / "SKILL.md").read_text()
        description = text.split("description: ")[1].split("\n")[0]
        return (
            f"<skill>\n    <name>{name}</name>\n    <description>{description}</description>\n"
            f"    <location>~/.openclaw/workspace/skills/{name}/SKILL.md</location>\n  </skill>"
        )

    def _skills_list(self, skills):
        blocks = "".join(f"  {self._block(name)}\n" for name in skills)
        return blocks and f"<available_skills>\n{blocks}</available_skills>"


def command(*arguments):
    return [sys.executable, "-m", "clawline", "probe", *map(str, arguments)]


def user_environment(home, **more):
    """PYTHONPATH is passed on, so that a child runs the code that the test does."""
    code = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "PATH": os.defpath}
    return {"HOME": str(home), "CLAWLINE_HOME": str(home / "clawline"), **code, **more}


def clawline_probe(home, *arguments, **environment):
    return subprocess.run(
        command(*arguments),
        env=user_environment(home, **environment),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
